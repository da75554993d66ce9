"""Erase a lane's due purges for one turn of the workflow, or do a dry run of a connection."""

from typing import Any

from chatpurge.aws import metrics
from chatpurge.purge.erasing import lanes
from chatpurge.purge.monitoring import connection_trial
from functions import wiring


@wiring.with_deadline()
def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    if "trial" in event:
        question = connection_trial.Question.model_validate(event["trial"])
        return connection_trial.run(wiring.pipeline(), question).model_dump()
    turn = lanes.Turn.model_validate(event)
    following, done = lanes.run_turn(wiring.paced_pipeline(urgent=turn.lane.startswith("requested")), turn)
    metrics.publish(
        wiring.stores(), {name: done[name] for name in ("Erased", "Confirmed", "Failed") if done[name]}
    )
    return following.model_dump()
