"""The check that CloudFormation runs at the start of a deploy, before it changes anything else."""
