"""What a file of steps is made of. To add one, subclass `Feature` and list it in `machine.py`."""

from typing import NamedTuple

# Each is a prefix of another, or holds a separator, and both accounts use them all.
ACCOUNTS = ("acme", "acme1")
USERS = ("u1", "u10")
_IDS = ("1", "10", "1/", "1#0", "100", "1/files")
PERIODS = (14, 28, 60)

# Spans of time. The design bounds two stalls: a change of period commits within its margin, and an app's
# write lands before the second pass. The pipeline may stall for any time.
SECONDS, MINUTES, HOURS = range(3)


class Step(NamedTuple):
    weight: int
    meanwhile: int
    lasts: int
    stalls: int
    pipeline: bool


def step(weight, *, meanwhile=None, lasts=SECONDS, stalls=None, pipeline=False):
    """Makes a method a move of a random run.

    `weight` is how often it is picked, and `meanwhile` how often while another call is stalled. It is
    picked then only if it `lasts` no longer than that call `stalls`. The pipeline's get more faults.
    """

    def mark(method):
        longest = stalls if stalls is not None else HOURS if pipeline else MINUTES
        method.step = Step(weight, weight if meanwhile is None else meanwhile, lasts, longest, pipeline)
        return method

    return mark


class Feature:
    # What a run must have counted, or it was too thin to say anything of this feature.
    EXPECTED = ()
    # Another feature that a world must have, to have this one.
    NEEDS = None

    def __init__(self, simulation):
        self.sim, self.rng, self.model = simulation, simulation.rng, simulation.model
        self.world, self.product, self.counts = simulation.world, simulation.product, simulation.counts
        self._ids = {}

    def start(self):
        """Deploy what the feature needs, and give it some data."""

    def stored(self):
        """The pieces in the feature's own stores."""
        return ()

    def observe(self, call, changes):
        """Sees each commit first. Returns the changes that the general checks must still judge."""
        return changes

    def forget(self, piece):
        """The app deletes a chat by itself. Remove this piece of it, if the app keeps it in these stores."""

    def record_lapsed(self, row):
        """TTL has deleted this purge record."""

    def run_schedules(self):
        """What the deployment does by itself beside sweeping and erasing, while months pass."""

    @property
    def is_broken(self):
        """Whether something lasting may keep purges from finishing."""
        return False

    def break_down(self):
        """Make the feature's store fail, if it has one that an operator could give up on."""

    def recover(self):
        """Put that right."""

    def finish(self):
        """What an operator does last, once the open purges have had their time."""

    def check_drained(self, owed):
        """At the very end, for what the feature keeps outside the model. `owed` is what must go."""

    def pick(self, *kinds, account=None):
        """Mostly something alive in the built-in store, and sometimes a handle that has gone stale."""
        known = [t for t in self.model.of_kind(*kinds) if t.handle and account in (None, t.account)]
        return self.mostly_living([thing for thing in known if not thing.has_lapsed] or known)

    def mostly_living(self, known):
        living = [thing for thing in known if not thing.is_gone]
        return self.rng.choice(living if living and self.rng.random() < 0.8 else known or [None])

    def new_id(self, account, letter):
        number = self._ids[account, letter] = self._ids.get((account, letter), -1) + 1
        return letter + (_IDS[number] if number < len(_IDS) else f"1-{number}")

    def age(self, account):
        """Of a new chat, in milliseconds: none, or close to one of the periods."""
        days = self.rng.choice([days for days in PERIODS if days <= self.model.tenants[account].days])
        return self.rng.choice([0, 0, (days * 86400 - self.rng.choice([40, 600, 5000, 86400])) * 1000])

    def seconds(self):
        """With none, resumable work stops after each page."""
        return self.rng.choice([0, 60, 60])
