"""The schedules, and the state machine that works through one lane."""

from aws_cdk import Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_scheduler_targets as targets
from aws_cdk import aws_stepfunctions as sfn
from aws_cdk import aws_stepfunctions_tasks as tasks
from constructs import Construct

from chatpurge.cdk.lambdas import Function, Functions, function_arn
from chatpurge.deployment.settings import Settings

_LAMBDA_UNAVAILABLE = (
    "Lambda.TooManyRequestsException",
    "Lambda.ServiceException",
    "Lambda.AWSLambdaException",
    "Lambda.SdkClientException",
)


class Workflow(Construct):
    def __init__(self, scope: Construct, id: str, settings: Settings, functions: Functions) -> None:
        super().__init__(scope, id)
        wait = sfn.Wait(self, "Wait until due", time=sfn.WaitTime.seconds_path("$.wait_seconds"))
        erase = tasks.LambdaInvoke(
            self,
            "Erase a batch",
            lambda_function=functions.erase,
            payload_response_only=True,
            retry_on_service_exceptions=False,
        )
        # These retries span about twelve minutes. If another execution holds the lane's lease by then, this
        # one ends.
        erase.add_retry(
            errors=list(_LAMBDA_UNAVAILABLE),
            interval=Duration.seconds(5),
            backoff_rate=2,
            max_delay=Duration.minutes(2),
            max_attempts=10,
        )
        # There is no Catch. A failed execution raises an alarm, and `dispatch` starts a new one when the
        # lane's lease expires.
        erase.add_retry(errors=[sfn.Errors.ALL], interval=Duration.seconds(2), backoff_rate=3, max_attempts=3)
        more = (
            sfn.Choice(self, "More?")
            .when(sfn.Condition.boolean_equals("$.more", True), wait)
            .otherwise(sfn.Succeed(self, "Done"))
        )
        self.machine = sfn.StateMachine(
            self, "Machine", definition_body=sfn.DefinitionBody.from_chainable(wait.next(erase).next(more))
        )
        for function in (functions.dispatch, functions.expire, functions.serve, functions.offboard):
            function.add_environment("CHATPURGE_WORKFLOW_ARN", self.machine.state_machine_arn)
            self.machine.grant_start_execution(function)

        if settings.sweep_workers > 1:
            # The ARN is built from the name, because a reference in the function's own policy would be
            # circular.
            itself = function_arn(Stack.of(self), settings.function_name("expire"))
            functions.expire.allow(iam.PolicyStatement(actions=["lambda:InvokeFunction"], resources=[itself]))

        self._schedule("Sweep", functions.expire, minutes=settings.sweep_minutes)
        self._schedule("Dispatch", functions.dispatch, minutes=1)
        self._schedule("Discover", functions.discover, minutes=60)
        self._schedule("Check", functions.check_store, minutes=5)

    def _schedule(self, id: str, function: Function, *, minutes: int) -> None:
        # A failed run is not retried, because the next scheduled run does the same work. Retries of a slow
        # run would only pile up.
        function.configure_async_invoke(retry_attempts=0, max_event_age=Duration.minutes(min(minutes, 60)))
        scheduler.Schedule(
            self,
            id,
            schedule=scheduler.ScheduleExpression.rate(Duration.minutes(minutes)),
            target=targets.LambdaInvoke(
                function, input=scheduler.ScheduleTargetInput.from_object({}), retry_attempts=2
            ),
        )
