"""The event bus. Offboarding events arrive through a queue, and audit rows are published from a stream."""

from aws_cdk import Duration
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_lambda_event_sources as sources
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from chatpurge.cdk.lambdas import Function, Functions
from chatpurge.deployment.settings import Settings
from chatpurge.ledger import history

_INBOUND = ["Account Offboarded", "User Offboarded"]


class Events(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        settings: Settings,
        functions: Functions,
        *,
        audit_table: dynamodb.ITable,
    ) -> None:
        super().__init__(scope, id)
        self.bus = events.EventBus(self, "Bus", event_bus_name=settings.name)
        self.offboarding_dead_letters = self._queue("OffboardingDeadLetters")
        self.announce_dead_letters = self._queue("AnnounceDeadLetters")
        self._receive_offboarding(functions.offboard, settings)
        self._expose_dead_letters(functions.serve)
        self._announce(functions.announce, audit_table, settings)
        if settings.offboarding_senders:
            self._admit_senders(settings)

    def _queue(self, id: str, dead_letters: sqs.IQueue | None = None) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
            retention_period=Duration.days(14),
            # Lambda's guide recommends six times the timeout of the function that reads the queue.
            visibility_timeout=Duration.minutes(6) if dead_letters else None,
            dead_letter_queue=sqs.DeadLetterQueue(queue=dead_letters, max_receive_count=5)
            if dead_letters
            else None,
        )

    def _receive_offboarding(self, offboard: Function, settings: Settings) -> None:
        dead_letters = self.offboarding_dead_letters
        queue = self._queue("Offboarding", dead_letters)
        allowed = list(settings.offboarding_sources)
        events.Rule(
            self,
            "OffboardingRule",
            event_bus=self.bus,
            event_pattern=events.EventPattern(source=allowed, detail_type=_INBOUND),
            targets=[targets.SqsQueue(queue, dead_letter_queue=dead_letters)],
        )
        # EventBridge drops an event that matches no rule, and its sender would believe that the offboarding
        # had started. So events with a wrong name or source go to the dead-letter queue, which has an alarm.
        near_misses = {
            "WrongName": events.EventPattern(
                source=allowed, detail_type=events.Match.anything_but(*_INBOUND)
            ),
            "WrongSource": events.EventPattern(
                source=events.Match.anything_but(*allowed), detail_type=_INBOUND
            ),
        }
        for id, pattern in near_misses.items():
            events.Rule(
                self, id, event_bus=self.bus, event_pattern=pattern, targets=[targets.SqsQueue(dead_letters)]
            )
        offboard.add_event_source(sources.SqsEventSource(queue, report_batch_item_failures=True))
        offboard.add_environment("CHATPURGE_DEAD_LETTERS_URL", dead_letters.queue_url)
        dead_letters.grant_send_messages(offboard)

    def _expose_dead_letters(self, serve: Function) -> None:
        """`status` lists the failed offboarding events, and an operator can redeliver or dismiss one."""
        queue = self.offboarding_dead_letters
        serve.add_environment("CHATPURGE_DEAD_LETTERS_URL", queue.queue_url)
        actions = ("GetQueueAttributes", "ReceiveMessage", "ChangeMessageVisibility", "DeleteMessage")
        serve.allow(
            iam.PolicyStatement(actions=[f"sqs:{one}" for one in actions], resources=[queue.queue_arn])
        )

    def _announce(self, announce: Function, audit_table: dynamodb.ITable, settings: Settings) -> None:
        announced = {"eventName": ["INSERT"], "dynamodb": {"NewImage": {"announce": {"BOOL": [True]}}}}
        kept = {"eventName": ["INSERT"], "dynamodb": {"NewImage": {"action": {"S": list(history.ACTIONS)}}}}
        announce.add_event_source(
            sources.DynamoEventSource(
                audit_table,
                starting_position=lambda_.StartingPosition.TRIM_HORIZON,
                filters=[lambda_.FilterCriteria.filter(announced), lambda_.FilterCriteria.filter(kept)],
                report_batch_item_failures=True,
                retry_attempts=10,
                # One invocation publishes ten events at a time, which is barely enough when a table partition
                # is written at its full rate.
                parallelization_factor=4 if settings.sweep_workers > 1 else None,
                on_failure=sources.SqsDlq(self.announce_dead_letters),
            )
        )
        # The function may publish only with our own source. With another source, it could send an event that
        # offboards an account.
        announce.allow(
            iam.PolicyStatement(
                actions=["events:PutEvents"],
                resources=[self.bus.event_bus_arn],
                conditions={"ForAllValues:StringEquals": {"events:source": "chatpurge"}},
            )
        )

    def _admit_senders(self, settings: Settings) -> None:
        allowed = {"events:detail-type": _INBOUND, "events:source": list(settings.offboarding_sources)}
        statement = iam.PolicyStatement(
            sid="OffboardingSenders",
            principals=[iam.AccountPrincipal(account) for account in settings.offboarding_senders],
            actions=["events:PutEvents"],
            resources=[self.bus.event_bus_arn],
            # One PutEvents call carries many entries, hence `ForAllValues`. That operator also accepts a call
            # without the key, so the `Null` condition requires the key.
            conditions={"ForAllValues:StringEquals": allowed, "Null": dict.fromkeys(allowed, "false")},
        )
        self.bus.add_to_resource_policy(statement)
