"""A backup that is older than `receipt_days` still meets the tombstones of what was erased since."""

import pytest

from chatpurge import Gone
from tests.guarantees.test_4_restores import check, restore_whole


def pass_years(world, years):
    """Discovery and the check run every 20 days, and TTL deletes on time."""
    for _ in range(years * 18):
        world.advance(days=20)
        world.look()
        check(world)
        world.lapse()


def purge_records(world):
    return [key for key in world.rows("ledger") if key[0].startswith("PURGE#")]


def test_guarantee_1_a_backup_with_no_end_brings_back_no_deleted_folder_or_file(world):
    account = world.account()
    deleted, kept = account.create_folder("<OLD>", "f1"), account.create_folder("kept", "f2")
    file = kept.attach("<OLD>.csv", b"1")
    backup, arn = world.rows(), world.aws.back_up()
    deleted.delete(), file.delete()
    world.run_for(hours=3)
    pass_years(world, 2)

    restore_whole(world, backup)
    with pytest.raises(Gone):
        account.folder("f1")
    assert list(account.folder("f2").files()) == []
    world.advance(days=8)
    check(world)
    assert "<OLD>" not in str(world.rows())

    del world.aws.backups[arn]
    pass_years(world, 3)
    assert purge_records(world) == []


def test_guarantee_1_the_old_name_of_a_folder_stays_unread_for_as_long_as_the_folder_lives(world):
    folder = world.account().create_folder("<OLD>", "f1")
    backup = world.rows()
    folder.rename("<NEW>")
    world.run_for(hours=3)
    pass_years(world, 2)

    restore_whole(world, backup)
    assert world.account().folder("f1").name == ""
    world.advance(days=8)
    check(world)
    assert "<OLD>" not in str(world.rows())

    world.account().folder("f1").delete()
    world.run_for(hours=3)
    pass_years(world, 2)
    assert [key for key in world.rows("ledger") if "#replaced#" in key[0]] == []
