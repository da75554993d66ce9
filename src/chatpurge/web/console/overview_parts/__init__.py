"""The pages and parts with which on-call handles failures. Their texts are in the domain `incidents`."""
