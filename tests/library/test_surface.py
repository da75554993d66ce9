"""What is released stays. A line may be added here or gain an optional argument, and none may be removed."""

import inspect

import chatpurge

SURFACE = """
connect(name=None, *, session=None)
tracked(client, owner, *, connection, store=None)
Deployment.name
Deployment.account(account_id)
Deployment.create_account(account_id, retention_days=None)
Account.id
Account.retention_days
Account.counted_from
Account.admin_link(*, actor, lang=None)
Account.set_retention(days, *, actor, counted_from=None, dry_run=False, expect_expiring=None, expect_days=None, expect_counted_from=None)
Account.create_folder(name, folder_id=None, settings=None)
Account.create_chat(user, title='', chat_id=None, folder_id=None, created_at=None, metadata=None, expires_in=None)
Account.open_chat(chat_id, *, user, title='')
Account.chat(chat_id)
Account.chats(user=None, folder_id=None, limit=None, cursor=None, order='created')
Account.folder(folder_id)
Account.folders()
Account.delete_user(user, *, actor, with_files=False)
Account.record_network_access(chat_id, *, host, allowed=True)
Account.track(*, connection, kind='response', remote_id=None, model=None, chat_id=None, folder_id=None, user=None)
Chat.id
Chat.user
Chat.title
Chat.folder_id
Chat.created_at
Chat.expires_at
Chat.rename(title)
Chat.metadata
Chat.active_at
Chat.set_metadata(metadata)
Chat.append(role, content, message_id=None, metadata=None)
Chat.edit_message(message_id, content, metadata=None)
Chat.delete_message(message_id)
Chat.truncate(from_message_id)
Chat.messages(last=None, *, first=None, before=None, after=None)
Chat.attach(name, data, content_type=None)
Chat.sandbox_files()
Chat.upload(name, *, max_bytes, content_type=None)
Chat.write_scratch(name, data)
Chat.scratch_access()
Chat.files()
Chat.export(format='markdown', to_folder=None)
Chat.delete(actor=None)
ChatPage.cursor
Folder.id
Folder.name
Folder.settings
Folder.created_at
Folder.rename(name)
Folder.attach(name, data, content_type=None, *, user=None)
Folder.files()
Folder.delete(actor=None)
File.id
File.name
File.created_at
File.size
File.content_type
File.copy_to(folder)
File.read()
File.download_url()
File.delete(actor=None)
Message.id
Message.role
Message.content
Message.created_at
Message.metadata
Message.edited_at
Upload.file_id
Upload.url
Upload.fields
ScratchAccess.uri
ScratchAccess.credentials
ScratchAccess.expires_at
"""  # noqa: E501
CLASSES = {"Account", "Chat", "Deployment", "File", "Folder", "Message"}
ERRORS = {
    "ChatpurgeError": ["Exception"],
    "InvalidInput": ["ChatpurgeError", "ValueError"],
    "Gone": ["ChatpurgeError"],
    "NotFound": ["Gone", "LookupError"],
    "Conflict": ["ChatpurgeError"],
    "NotRecorded": ["ChatpurgeError"],
}


def describe(name, value):
    if not callable(value):
        return name
    bare = [one.replace(annotation=one.empty) for one in inspect.signature(value).parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def test_the_exported_names_are_pinned():
    assert set(chatpurge.__all__) == {"aio", "connect", "tracked", *CLASSES, *ERRORS}
    assert {name: [base.__name__ for base in getattr(chatpurge, name).__bases__] for name in ERRORS} == ERRORS


def test_the_public_attributes_and_signatures_are_pinned(world):
    account = world.account()
    chat = account.create_chat(user="u1")
    chat.append("user", "hi")
    things = [world.deployment, account, chat, account.chats(), account.create_folder("F")]
    things += [chat.attach("a", b""), *chat.messages(), chat.upload("a", max_bytes=1), chat.scratch_access()]
    found = {describe(name, getattr(chatpurge, name)) for name in ("connect", "tracked")}
    for thing in things:
        names = set(dir(thing)) - set(dir(list) if isinstance(thing, list) else ())
        public = [name for name in names if not name.startswith("_")]
        found |= {describe(f"{type(thing).__name__}.{name}", getattr(thing, name)) for name in public}
    assert found == set(SURFACE.strip().splitlines())
