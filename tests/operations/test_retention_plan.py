"""What `retention set` says that it will do."""

from tests.operations.sample import chats


def test_a_period_that_stays_is_not_called_a_change(world):
    chats(world, "a")
    same, other = (world.cli("retention", "set", "acme", days, "--dry-run") for days in ("28", "60"))
    assert "Keep the period of account acme at 28 days." in same.out + same.err
    assert "Change the period of account acme from 28 to 60 days." in other.out + other.err
