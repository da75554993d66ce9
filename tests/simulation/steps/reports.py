"""Daily summaries and the long history, against what was seen to commit."""

from collections import Counter

from tests.simulation.product import clock
from tests.simulation.steps.feature import ACCOUNTS, Feature, step
from tests.simulation.violation import require

_DECISIONS = ("Retention Changed", "Hold Placed", "Hold Released", "Copy Waived", "Account Hidden")


class Reports(Feature):
    EXPECTED = ("reports checked", "confirmed again and not counted", "decisions reported")

    def start(self):
        self._began = clock.now()
        self._confirmed, self._decisions, self._stream = {}, [], []
        self._lapsed = []
        # By account and source, when an operator last gave up on it.
        self._waived_at = {}
        # By partition: the purges that must be in its summaries, and those that are.
        self._owed, self._summed = Counter(), Counter()

    def observe(self, call, changes):
        # A waiver ends if its source comes back.
        present = self.product.settings.get("sources", {})
        self._waived_at = {named: at for named, at in self._waived_at.items() if named[1] not in present}
        for change in changes:
            before, row = change.before or {}, change.after
            if row is None:
                continue
            if change.store == "audit" and not before:
                self._stream.append(row)
                self._decisions += [row] * (row["action"] in _DECISIONS)
                if row["action"] == "Source Waived":
                    self._waived_at[row["account"], row["details"]["source"]] = row["at"]
            elif change.store == "ledger" and row["pk"].startswith("SUMMARY"):
                self._summed[row["pk"].partition("/")[0]] += _count(row) - _count(before)
            elif change.store == "ledger" and row.get("state") == "confirmed" != before.get("state"):
                if change.key in self._confirmed:
                    self.counts["confirmed again and not counted"] += 1
                else:
                    self._confirmed[change.key] = row | {"is_unerased": self._is_left_in_source(row)}
                    self._owed.update(["SUMMARY", f"SUMMARY#{row['account']}"])
        require(self._summed == self._owed, f"the summaries have {self._summed}, not {self._owed}")
        return changes

    def _is_left_in_source(self, record):
        return self._waived_at.get((record["account"], record["source"]), 0) >= record["hidden_at"]

    def record_lapsed(self, row):
        """A later purge under the same key is another one, and is counted too."""
        self._lapsed.append(self._confirmed.pop((row["pk"], row["sk"])))

    def run_schedules(self):
        self.keep_history()

    @step(1, pipeline=True)
    def keep_history(self):
        """The stream may repeat a row, or give up on it."""
        rows, self._stream = self._stream, self._stream[-2:]
        self.sim.attempt(lambda: self.product.stream(rows))
        self.sim.attempt(lambda: self.product.keep_history(self.seconds()))

    def finish(self):
        # As the search does, when it next comes round.
        since = max(self._began, clock.now() - self.world.config.receipt_days * clock.DAY)
        since -= since % clock.DAY
        decisions = [row for row in self._decisions if row["at"] >= since]
        confirmed = [
            row for row in (*self._confirmed.values(), *self._lapsed) if row["confirmed_at"] >= since
        ]
        self.product.stream(decisions)
        for account in (None, *ACCOUNTS):
            report = self.product.api(
                "GET", "reports", account_id=account, since=clock.to_datetime(since).isoformat()
            )
            own = [row for row in confirmed if account in (None, row["account"])]
            unerased = sum(row["is_unerased"] for row in own)
            require(report.get("not_erased", 0) == unerased, f"the report lacks {unerased} unerased chats")
            own = [row for row in own if not row["is_unerased"]]
            causes = {(one["reason"], one["kind"]): one["count"] for one in report["causes"]}
            require(causes == Counter((row["reason"], row["kind"]) for row in own), f"reported {causes}")
            made = Counter(row["action"] for row in decisions if account in (None, row["account"]))
            listed = Counter(one["action"] for one in report["decisions"] if one["action"] in _DECISIONS)
            require(listed == made, f"reported {listed}, not {made}")
            self.counts.update({"reports checked": 1, "decisions reported": listed.total()})


def _count(summary):
    return sum(int(totals["count"]) for totals in summary.get("totals", {}).values())
