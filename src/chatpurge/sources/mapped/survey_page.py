"""What the API tells of an attached app: ids, counts and digests, and no content."""

from datetime import datetime

from pydantic import BaseModel, Field


class SurveyedChat(BaseModel):
    id: str | None = Field(description="Null if it cannot be read.")
    account_id: str | None
    created_at: datetime | None
    idle_since: datetime | None = Field(None, description="Only if its account counts from last activity.")
    problem: str | None = Field(description="Why it would never expire.")
    hidden: bool = Field(description="It waits to be erased.")
    due: bool = Field(False, description="Its account's present period takes it.")
    held: bool = False
    rows: int = Field(description="In the app's table.")
    objects: dict[str, int] = Field(description="Versions and delete markers, by a digest of each key.")
    ignored_references: int = Field(description="References outside the named buckets.")


class Survey(BaseModel):
    source: str
    mode: str
    table: str = Field(description="For a bucket alone, its `s3://` address.")
    as_of: datetime
    rows_read: int = 0
    incomplete_rows: int = Field(0, description="Rows with a root's key and without its attributes.")
    chats: list[SurveyedChat] = []
    pinned: list[str] = Field([], description="Digests of the keys that `also_named_by` finds.")
    cursor: str | None = None
