"""A chat's very first object arrives between the two passes, and S3's event for it is lost.

The second pass does not list S3 for a chat that never had an object, so it must know of this one.
"""

from tests.simulation.steps.feature import ACCOUNTS, USERS, Feature, step
from tests.simulation.steps.stalled_writers import stall


class FirstObjects(Feature):
    EXPECTED = ("first objects between the passes",)

    @step(2, meanwhile=0)
    def first_object_arrives_late(self):
        sim, account = self.sim, self.rng.choice(ACCOUNTS)
        with sim.injecting():
            chat = sim.create_chat(account, self.new_id(account, "o"), self.rng.choice(USERS))
            if chat is None or chat.handle is None:
                return
            grant = self.rng.choice([sim.issue_upload_url, sim.issue_sandbox_access, None])
            if grant is not None:
                grant(chat)
                sim.delete(chat)
                sim.first_pass()
                for own in [one for one in sim.grants if chat in one[0].and_owners()]:
                    sim.use_grant(own)
                    self.counts["first objects between the passes"] += 1
        if grant is None:
            at, seconds = self.rng.randint(1, 8), self.world.config.cooldown_seconds + 30
            stall(sim, lambda: sim.attach(chat), chat, at=at, going=chat, seconds=seconds, crash_at=0)
        with sim.injecting():
            sim.run_for(self.world.config.second_pass_seconds + 30)
