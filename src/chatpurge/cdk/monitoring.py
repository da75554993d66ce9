"""The alarms, their topic and the dashboard."""

from typing import cast

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from chatpurge.cdk.events import Events
from chatpurge.cdk.lambdas import Functions
from chatpurge.cdk.workflow import Workflow
from chatpurge.deployment.settings import Settings

NAMESPACE = "chatpurge"
_LONGEST_WARM_UP_MINUTES = 2880


class Monitoring(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        settings: Settings,
        functions: Functions,
        workflow: Workflow,
        events: Events,
    ) -> None:
        super().__init__(scope, id)
        self._settings = settings
        self.topic = self._topic()

        # A sweep may run for 15 minutes before it reports.
        sweep_minutes = max(settings.sweep_minutes, 15)
        overdue = self._metric("Overdue", statistic="Maximum")
        sweeps = self._metric("SweepRuns", minutes=sweep_minutes)
        sweep_errors = self._metric("SweepErrors", minutes=sweep_minutes)
        dispatches = self._metric("DispatchRuns")
        looks = self._metric("DiscoverRuns", minutes=60)
        found, slices = self._metric("CheckFound"), self._metric("CheckRuns")
        failed = workflow.machine.metric_failed()
        unread = events.offboarding_dead_letters.metric_approximate_number_of_messages_visible()
        unsent = events.announce_dead_letters.metric_approximate_number_of_messages_visible()

        alarms = [
            self._alarm("overdue", overdue, "Erasure is overdue. Run `chatpurge status --overdue`."),
            self._alarm(
                "sweep-stopped", sweeps, "No sweep has finished for three intervals.", silent_periods=3
            ),
            self._alarm("sweep-errors", sweep_errors, "A sweep could not expire some chats. Read its log."),
            self._alarm(
                "dispatch-stopped", dispatches, "Dispatch has not run for ten minutes.", silent_periods=2
            ),
            self._alarm("executions-failed", failed, "An erasure workflow failed after its retries."),
            self._alarm("offboarding-dead-letters", unread, "An offboarding event was not acted on."),
            self._alarm("announce-dead-letters", unsent, "Some audit records were not announced on the bus."),
            self._alarm("discover-stopped", looks, "No look has finished for three hours.", silent_periods=3),
            self._alarm(
                "copy-without-end",
                self._metric("NewCopiesWithoutEnd"),
                "AWS keeps a new copy of chats that has no end. Run `chatpurge discover --last`.",
            ),
            self._alarm(
                "store-unproven",
                self._metric("UnprovenStores", statistic="Maximum"),
                "A store has never found anything, or a provider does not know fresh copies. "
                "Run `chatpurge status`.",
            ),
            self._alarm("check-found", found, "The check has a finding. Run `chatpurge status`."),
            self._alarm("check-stopped", slices, "The check has not run for an hour.", silent_periods=12),
        ]
        graphs: dict[str, list[cloudwatch.IMetric]] = {
            "Purges": [self._metric(name) for name in ("Hidden", "Erased", "Confirmed", "Failed")],
            "Overdue": [overdue],
            "Heartbeats": [sweeps, dispatches, looks],
            "Executions": [workflow.machine.metric_started(), failed],
            "Function errors": [
                function.metric_errors(label=function.node.id) for function in functions.pipeline
            ],
            "Dead letters": [unread.with_(label="Offboarding"), unsent.with_(label="Announce")],
        }
        cloudwatch.Dashboard(
            self,
            "Dashboard",
            # Dashboards are global, and two Regions may each have a deployment of this name.
            dashboard_name=f"{settings.stack_name}-{Stack.of(self).region}",
            widgets=[
                [cloudwatch.AlarmStatusWidget(title="Alarms", alarms=alarms, width=24)],
                [cloudwatch.GraphWidget(title=title, left=lines, width=8) for title, lines in graphs.items()],
            ],
        )

    def _topic(self) -> sns.Topic:
        topic = sns.Topic(self, "Alarms", enforce_ssl=True)
        # `enforce_ssl` replaces the topic's default policy, which is what let alarms publish.
        topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Stack.of(self).account}},
            )
        )
        for address in self._settings.alarm_emails:
            topic.add_subscription(EmailSubscription(address))
        return topic

    def _metric(self, name: str, *, statistic: str = "Sum", minutes: int = 5) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace=NAMESPACE,
            metric_name=name,
            dimensions_map={"Deployment": self._settings.name},
            statistic=statistic,
            period=Duration.minutes(minutes),
        )

    def _alarm(
        self, name: str, metric: cloudwatch.Metric, description: str, *, silent_periods: int | None = None
    ) -> cloudwatch.Alarm:
        """Adds an alarm that fires when the metric reaches 1.

        With `silent_periods` the metric is a heartbeat, and the alarm fires after that many periods without
        it.
        """
        compare, missing = cloudwatch.ComparisonOperator, cloudwatch.TreatMissingData
        alarm = metric.create_alarm(
            self,
            name,
            alarm_name=f"{self._settings.stack_name}-{name}",
            alarm_description=description,
            threshold=1,
            evaluation_periods=silent_periods or 1,
            comparison_operator=(
                compare.LESS_THAN_THRESHOLD if silent_periods else compare.GREATER_THAN_OR_EQUAL_TO_THRESHOLD
            ),
            treat_missing_data=missing.BREACHING if silent_periods else missing.NOT_BREACHING,
        )
        if silent_periods:
            # Without a warm-up, a new alarm would count the time before the first deploy as missed
            # heartbeats.
            minutes = min(silent_periods * metric.period.to_minutes(), _LONGEST_WARM_UP_MINUTES)
            warm_up = cloudwatch.CfnAlarm.WarmUpConfigurationProperty(
                warm_up_period_duration_in_minutes=minutes
            )
            cast(cloudwatch.CfnAlarm, alarm.node.default_child).warm_up_configuration = warm_up
        alarm.add_alarm_action(SnsAction(self.topic))
        return alarm
