"""cdk-nag's AWS Solutions rules, and cfn-lint."""

import re
import subprocess
import sys
from pathlib import Path

# A pattern for `rule at path`, and why that finding stands.
SUPPRESSIONS = {
    r"DDB3 at Storage/AuditTable/": "A backup would keep audit records past their window.",
    r"DDB3 at Storage/ChatsTable/": "`backup_days=0` asks for no backups of chats.",
    r"DDB3 at Web/Sessions/": "A restore would bring back sessions that were ended.",
    r"APIG4 at Web/Http/": "Browsers have no IAM credentials. The API checks each page's session.",
    r"S1 at Storage/FilesBucket/": "Access logs would be one more store that no purge reaches.",
    r"SQS3 at Events/AnnounceDeadLetters/": "It is a dead-letter queue itself.",
    r"SF1 at Workflow/": "The execution history already keeps every step for 90 days.",
    r"SF2 at Workflow/": "A trace of one task in a loop says no more than its history does.",
    r"L1 at Functions/": "The runtime is pinned with the native wheels that are bundled for it.",
    r"IAM5\[Resource::\*\] at Functions/(CheckStore|Expire|Dispatch|Erase)Role/": (
        "PutMetricData takes no resource; a condition limits it to our namespace."
    ),
    r"IAM5\[Resource::.*\*\] at Functions/DiscoverRole/": "It describes copies that no deploy knows of.",
    r"IAM5\[Resource::\*\] at Functions/AnnounceRole/": "ListStreams takes no resource.",
    r"IAM5\[Resource::\*\] at Functions/CheckKeysRole/": "GetAccountSettings takes no resource.",
    r"IAM5\[Resource::\S+-check_keys:\*\] at Functions/CheckKeysRole/": "The streams of its own log group.",
    r"IAM5\[Resource::\S+:table/\*\] at Functions/DispatchRole/": "It describes earlier chats tables.",
    r"SQS3 at Storage/NewObjects/": "The scheduled check finds the object of an event that is lost.",
    r"IAM5\[Resource::\S+/index/\*\]": "The indexes of a table that the role may query anyway.",
    r"IAM5\[Resource::<FilesBucket.Arn>/accounts/\*\] at (Functions/EraseRole|Policies/(App|Export))/": (
        "Object keys are made of ids that exist only at run time."
    ),
    r"IAM5\[Resource::\S+:purged-files/\*\] at Functions/EraseRole/": "An attached app's keys are its own.",
    r"IAM5\[Resource::\S+-files/\*\] at Policies/Export/": "An attached app's keys are its own.",
    r"IAM5\[Resource::\S+:bare/app/\*\] at (Functions/EraseRole|Policies/Export)/": "A source's prefix.",
    r"IAM5\[Resource::\S+/scratch/\*\] at Policies/ScratchRole/": "A session policy narrows it to one chat.",
    r"IAM5\[Resource::<Functions\w+.Arn>:\*\]": "The versions of the one function that the role may invoke.",
    r"IAM5\[Resource::\S+/\$default/\*\] at Policies/Operator/": "Operators may call every route.",
    r"IAM5\[Resource::\S+/\$default/GET/v1/\*\] at Policies/Auditor/": "Auditors may call every GET route.",
    r"IAM5\[Resource::\S+:(role|user)/\*\] at Functions/Serve": "It asks IAM what its caller may do.",
}


def test_cdk_nag_finds_only_what_has_a_reason(default, customised):
    from cdk_nag import AwsSolutionsChecks

    findings = {
        violation.rule_name.removeprefix("AwsSolutions-")
        + f" at {resource.construct_path.partition('/Default/')[2]}"
        for template in (default, customised)
        for violation in AwsSolutionsChecks().validate_scope(template.stack).violations
        for resource in violation.violating_resources
    }
    unexplained = {found for found in findings if not any(re.match(rule, found) for rule in SUPPRESSIONS)}
    unused = {rule for rule in SUPPRESSIONS if not any(re.match(rule, found) for found in findings)}
    assert (unexplained, unused) == (set(), set())


def lint(*templates):
    # W3005 is a DependsOn that a reference already implies, and CDK writes one for every role.
    command = [Path(sys.executable).with_name("cfn-lint"), "--ignore-checks", "W3005", "--"]
    done = subprocess.run([*command, *(one.path for one in templates)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_cfn_lint_accepts_the_templates(default, customised):
    lint(default, customised)
