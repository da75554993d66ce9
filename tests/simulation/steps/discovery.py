"""Backups and streams come and go, and looks for them crash, stall and are refused."""

from datetime import datetime

from tests.discovery.aws_account import table_arn
from tests.simulation.product import clock
from tests.simulation.steps.attached_bucket import AttachedBucket
from tests.simulation.steps.feature import MINUTES, Feature, step
from tests.simulation.violation import require

_CALLS = ("list_backups", "describe_table", "list_recovery_points_by_resource", "describe_recovery_point")
_ON_DEMAND, _POINTS = "On-demand backups of table chats", "AWS Backup recovery points of table chats"


class Discovery(Feature):
    EXPECTED = (
        "backups on receipts",
        "receipts without a later backup",
        "looks refused",
        "receipts prolonged",
    )

    def start(self):
        self._aws = self.world.aws
        self._aws.intercept = lambda *call: self.world.intercept(*call)
        # By ARN: when it was taken, and the rows of each thing that were then in the table.
        self._taken = {}

    @step(2)
    def back_up(self):
        days = self.rng.choice([None, 3, 3000])
        arn = self._aws.recovery_point(table_arn("chats"), days) if days else self._aws.back_up()
        things = self.model.of_kind("chat", "file", "folder")
        stored = [one for one in things if any(store == "chats" for store, _ in one.pieces)]
        if any(isinstance(feature, AttachedBucket) for feature in self.sim.features):
            # That app has no rows to move, so our table gets only the ids of its hidden chats.
            stored = [one for one in stored if one.place != "app"]
        rows = {
            one: {row: late or row in one.unseen for row, late in one.pieces.items() if row[0] == "chats"}
            for one in stored
        }
        self._taken[arn] = clock.now(), rows

    @step(1)
    def change_backup(self):
        arn = self.rng.choice(list(self._taken) or [None])
        if arn in self._aws.recovery_points and self.rng.random() < 0.5:
            self._aws.keep(arn, self.rng.choice([None, 1, 90]))
        else:
            self._aws.backups.pop(arn, None)
            self._aws.recovery_points.pop(arn, None)

    @step(1)
    def switch_stream(self):
        self._aws.stream(self.rng.choice([None, "NEW_AND_OLD_IMAGES"]))

    @step(4, meanwhile=1, pipeline=True, stalls=MINUTES)
    def look(self):
        refused = [name for name in _CALLS if self.rng.random() < 0.1]
        outer, self._aws.failing = self._aws.failing, dict.fromkeys(refused, "AccessDeniedException")
        call = self.sim.attempt(self.world.look)
        self._aws.failing = outer
        self.counts["looks refused"] += bool(refused)
        self.sim.guarantees.receipts.read_all_again()
        if call.returned and not (call.disturbed or refused):
            with self.sim.injecting():
                self._check()

    def observe(self, call, changes):
        """Giving a row a longer life makes no new claim."""

        def only_prolongs(change):
            if change.store != "ledger":
                return False
            before, after = change.before or {}, change.after or {}
            differing = {name for name in before | after if before.get(name) != after.get(name)}
            if differing != {"expires_at"} or "confirmed_at" not in before:
                return False
            # A request that waits keeps its members for ever, and gives them an end again when it is over.
            was_pinned = before["expires_at"] * clock.SECOND > clock.now() + 50 * 365 * clock.DAY
            is_longer = after["expires_at"] > before["expires_at"]
            require(is_longer or was_pinned, f"the life of {change.key} was shortened")
            return True

        others = [change for change in changes if not only_prolongs(change)]
        self.counts["receipts prolonged"] += len(changes) - len(others)
        return others

    def run_schedules(self):
        self.sim.attempt(self.world.look)

    def finish(self):
        self.look()

    def _is_known_to_hold(self, arn, thing):
        """A receipt cannot know of a row that a restore brought back, until a pass has erased it again."""
        rows = self._taken[arn][1].get(thing, {})
        return any(not came_back or row not in thing.pieces for row, came_back in rows.items())

    def _check(self):
        lapsing = {
            (row["account"], row["kind"], row["id"]): row["expires_at"]
            for row in self.world.rows("ledger").values()
            if "confirmed_at" in row and "expires_at" in row
        }
        recorded = [one for one in self.model.of_kind("chat", "file", "folder") if one.recorded]
        for thing in self.rng.sample(recorded, min(8, len(recorded))):
            subject = (thing.account, thing.kind, thing.id)
            if (receipt := self.product.receipt(*subject)) is None:
                continue
            listed = {one["what"] for one in receipt["remaining_copies"]}
            for what, there in ((_ON_DEMAND, self._aws.backups), (_POINTS, self._aws.recovery_points)):
                if any(self._is_known_to_hold(arn, thing) for arn in there):
                    require(what in listed, f"false receipt: that of {thing} leaves out {what}")
                    self.counts["backups on receipts"] += 1
                erased_at = receipt["erased_at"] and _instant(receipt["erased_at"])
                own = [
                    at for arn, (at, _) in self._taken.items() if ("/backup/" in arn) == (what == _ON_DEMAND)
                ]
                if erased_at and own and erased_at < min(own) - 60_000:
                    require(what not in listed, f"the receipt of {thing} has {what} from after its erasure")
                    self.counts["receipts without a later backup"] += 1
            for copy in receipt["remaining_copies"]:
                if copy["what"] == _POINTS and copy["lapses_at"] and subject in lapsing:
                    is_kept = lapsing[subject] * 1000 >= _instant(copy["lapses_at"])
                    require(is_kept, f"the receipt of {thing} lapses before a date that it names")


def _instant(text):
    return clock.to_instant(datetime.fromisoformat(text))
