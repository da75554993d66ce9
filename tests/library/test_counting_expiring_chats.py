"""What `set_retention` says that a shorter period would expire."""


def test_the_chats_of_a_deleted_folder_are_not_counted(world):
    account = world.account()
    deleted, kept = account.create_folder("deleted"), account.create_folder("kept")
    for folder_id in (None, kept.id, deleted.id, deleted.id):
        account.create_chat("u1", folder_id=folder_id)
    account.create_chat("u1", folder_id=deleted.id).delete()
    world.advance(days=20)
    account.create_chat("u1", folder_id=deleted.id)
    assert account.set_retention(14, actor="admin", dry_run=True) == 4
    deleted.delete()
    assert account.set_retention(14, actor="admin", dry_run=True) == 2
    world.settle()
    assert account.set_retention(14, actor="admin", expect_expiring=2) == 2
