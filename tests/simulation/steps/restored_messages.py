"""A restore puts an edited or deleted message back into a chat that lives on. Nobody runs a check by hand."""

from unittest import mock

from tests.simulation.model import Thing
from tests.simulation.product import clock
from tests.simulation.steps.feature import Feature, step
from tests.simulation.steps.revisions import Revisions


def _messages(chat, table):
    return {one for one in chat.pieces if one[0] == "chats" and "role" in table[one[1]]}


class RestoredMessages(Feature):
    NEEDS = Revisions
    EXPECTED = ("messages restored",)

    def start(self):
        [self._revisions] = [feature for feature in self.sim.features if type(feature) is Revisions]

    @step(3, meanwhile=0, pipeline=True)
    def restore_replaced_message(self):
        chat, table = self.pick("chat"), self.world.dynamodb.tables["chats"]
        self.model.expire(clock.now())
        if chat.may_go_from is not None:
            return
        with self.sim.injecting():
            before = _messages(chat, table)
            self.sim.append(chat)
            # The chat may have expired in the millisecond that the call took.
            self.model.expire(clock.now())
            if chat.may_go_from is not None:
                return
            [row] = _messages(chat, table) - before
            backup = [table[key] for _, key in (row, *chat.own_rows)]
            message_id, replaced_at = [*chat.handle.messages()][-1].id, clock.now()
            new_text = self.rng.choice([None, self.sim._text()])
            if new_text is None:
                self._revisions.delete(chat, message_id)
            else:
                self._revisions.edit(chat, message_id, new_text)
            self.sim.run_for(self.rng.choice([0, 400, 4300]))
        self.model.expire(clock.now())
        if chat.may_go_from is None:
            self._restore(chat, row, backup, new_text, replaced_at)
            if self.rng.random() < 0.5:
                self.sim.check_on_schedule()

    def _restore(self, chat, row, backup, new_text, replaced_at):
        """The edit is lost with it. The old text must stay unreadable, and must be erased again."""
        with mock.patch.object(self.world, "observe"):
            for item in backup:
                self.world.send(self.world.dynamodb.put_item, {"TableName": "chats", "Item": item})
        if row in self.model.owners:
            self.sim.disown(row)
        if new_text is not None:
            chat.content.remove(new_text)
        old = Thing("old message", chat.account, row[1][1], chat, replaced_at, chat.user, chat)
        self.model.add(old).hide(replaced_at)
        self.sim.own(old, row)
        self.counts["messages restored"] += 1

    def finish(self):
        self.sim.check_on_schedule()
