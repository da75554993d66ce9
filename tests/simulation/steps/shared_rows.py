"""The attached app gives one chat id to two users: both at once, or the second after the first was purged.

Its messages are filed by the chat id alone, so both users' root rows reach them. In the model each root is a
thing of the kind `twin`, which the other features do not pick, because they take an id to name one chat.
"""

from collections import Counter
from itertools import count

from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.steps.attached import ACCOUNT, SOURCE, AttachedApp
from tests.simulation.steps.feature import MINUTES, USERS, Feature, step


class SharedRows(Feature):
    NEEDS = AttachedApp
    EXPECTED = ("rows that two roots reach", "rows left to another root", "chat ids that the app used again")

    def start(self):
        [self._app] = [feature for feature in self.sim.features if type(feature) is AttachedApp]
        self._numbers = count()
        self.app_gives_id_to_two_users()

    def _begin(self, chat_id, user, before_root=None):
        owner = self.sim.present(ACCOUNT)
        if owner.hidden:
            return None
        twin = Thing("twin", ACCOUNT, chat_id, owner, clock.now() - self.age(ACCOUNT), user, place=SOURCE)
        others = [one for one in self.model.of_kind("twin") if one.id == chat_id]
        if before_root is not None:
            twin.created_at = clock.now()
        self.model.add(twin).own_rows = frozenset([self._app.root(twin)])
        if before_root is not None:
            before_root(twin)
        for write in (self._app.put_root, self._app.put_message, self._app.put_object):
            write(twin)
        reached = [piece for one in (twin, *others) for piece in _reached_by_id(one)]
        for one in (twin, *(other for other in others if other.is_stored)):
            for piece in reached:
                self.sim.own(one, piece)
        for other in others:
            self.counts["rows that two roots reach"] += other.is_stored
            if not other.is_stored:
                self._pass_on(other)
        return twin

    def _pass_on(self, twin):
        for piece in _reached_by_id(twin):
            if len(self.model.owners[piece]) > 1:
                self.sim.pass_on(twin, piece)
                self.counts["rows left to another root"] += 1

    def observe(self, call, changes):
        """A root has its say until the product discards the row that it had hidden."""
        gone = {(change.store, change.key) for change in changes if change.after is None}
        for twin in self.model.of_kind("twin") if gone else ():
            if twin.own_rows & gone:
                self._pass_on(twin)
        return changes

    def finish(self):
        """Stores that file by chat id keep a root's purge waiting until the other root has expired too."""
        twins = self.model.of_kind("twin")
        uses = Counter(twin.id for twin in twins)
        if any(uses[twin.id] > 1 and not twin.recorded for twin in twins):
            self.world.advance(days=self.model.tenants[ACCOUNT].days)

    # No check can stop a delete that is already on its way.
    @step(2, meanwhile=0)
    def app_gives_id_to_two_users(self):
        chat_id = f"twin{10 ** next(self._numbers)}"
        users = self.rng.sample(USERS, 2 if self._app.has_user_in_key and self.rng.random() < 0.6 else 1)
        return [self._begin(chat_id, user) for user in users]

    @step(3, meanwhile=0)
    def app_uses_id_again(self):
        """Under an open purge, the same key is that chat's own late write, so the app waits in that case."""
        twins = self.model.of_kind("twin")
        busy = {record[2] for record in self.sim.open_records()} | {one.id for one in twins if one.is_stored}
        for last in {one.id: one for one in twins}.values():
            [user] = set(USERS) - {last.user}
            is_first_use = all(one.user != user for one in twins if one.id == last.id)
            if last.id not in busy or (self._app.has_user_in_key and is_first_use):
                self.counts["chat ids that the app used again"] += self._begin(last.id, user) is not None
                if self.rng.random() < 0.5:
                    self.sim.hold(ACCOUNT, user=user)
                return

    @step(2, meanwhile=0, stalls=MINUTES, pipeline=True)
    def app_tracks_before_it_uses_id_again(self):
        """The copy lands on the purge of the id's last chat, and must stay until the new chat goes."""
        if self.model.out_of_reach or self.model.tenants[ACCOUNT].grace_ends_at is not None:
            return
        with self.sim.injecting():
            if (first := self._begin(f"again{10 ** next(self._numbers)}", USERS[0])) is None:
                return
            self.sim.purge(ACCOUNT, user=first.user)
            self.sim.run_for(5000)
        if first.pieces or not first.recorded or first.id in {one[2] for one in self.sim.open_records()}:
            return

        def track(twin):
            self.sim.track(twin)
            self.sim.run_for(self.rng.choice([30, 3000]))

        with self.sim.injecting():
            if (twin := self._begin(first.id, self.rng.choice(USERS), track)) is None:
                return
            self.counts["copies tracked before their root"] += 1
            self.sim.run_for(4300)
            self.sim.purge(ACCOUNT, user=twin.user)
        self.sim.first_pass()

    @step(2, meanwhile=0, pipeline=True)
    def hold_one_user_and_purge_the_other(self):
        held, purged = self.rng.sample(USERS, 2)
        with self.sim.injecting():
            self.app_gives_id_to_two_users()
            self.sim.hold(ACCOUNT, user=held)
            self.sim.purge(ACCOUNT, user=purged)
        self.sim.run_for(self.rng.choice([400, 4300]))
        self.app_uses_id_again()


def _reached_by_id(twin):
    return [piece for piece in twin.pieces if piece not in twin.own_rows]
