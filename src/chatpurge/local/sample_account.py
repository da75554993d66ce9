"""The demo's customer: a trading company that uses an AI analyst, written through the library."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import boto3

from chatpurge import Account, Chat, Deployment

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

ACCOUNT_ID = "sakura-trading"
ADMIN = "u-sato"
FIRST_PERIOD_DAYS = 60
# This chat is in a folder, so its receipt lists files that outlive it.
RECEIPT_CHAT_ID = "churn-by-region"

_FOLDERS = {"sales": "第3四半期 売上分析", "hiring": "Hiring 2027"}
_CSV = "地域,顧客数,解約率\n関東,1240,0.031\n関西,860,0.054\n九州,310,0.027\n".encode()


@dataclass(frozen=True)
class SampleChat:
    id: str
    title: str
    user: str
    age_days: int
    folder_id: str | None
    turns: tuple[str, ...]
    attachments: tuple[str, ...] = ()
    # How often the agent rewrote its script. Each time leaves a version in the bucket.
    drafts: int = 0
    unfinished_upload: bool = False

    @property
    def folder_name(self) -> str | None:
        return _FOLDERS[self.folder_id] if self.folder_id else None


CHATS = (
    SampleChat(
        RECEIPT_CHAT_ID,
        "地域別の解約率",
        "u-sato",
        52,
        "sales",
        (
            "添付の顧客データから、地域別の解約率を出してください。",
            "関西が5.4%で最も高く、関東は3.1%、九州は2.7%です。",
            "関西が高い理由は何でしょうか。",
            "7月の値上げの直後に、小口の顧客の解約が集中しています。",
        ),
        attachments=("顧客一覧.csv", "解約率_地域別.csv"),
        drafts=3,
    ),
    SampleChat(
        "supplier-contract",
        "仕入契約書のレビュー",
        "u-tanaka",
        41,
        None,
        ("この単価表で、当社に不利な点はありますか。", "為替が5%以上動いた場合の改定条項がありません。"),
        attachments=("単価表.csv",),
    ),
    SampleChat(
        "salary-bands",
        "Salary bands",
        "u-miller",
        33,
        "hiring",
        ("Compare our offers with the survey.", "Senior engineers are offered 8% below the median."),
        attachments=("survey.csv",),
    ),
    SampleChat(
        "warehouse-logs",
        "倉庫ログの集計",
        "u-tanaka",
        20,
        None,
        ("半年分の入出庫ログを一つにまとめてください。", "書き出しの途中でセッションが終了しました。"),
        drafts=2,
        unfinished_upload=True,
    ),
    SampleChat(
        "sales-forecast",
        "来期の売上予測",
        "u-sato",
        9,
        "sales",
        ("来期の売上を予測してください。", "解約率が今のままなら、前年比4%増の見込みです。"),
        attachments=("予測.csv",),
        drafts=2,
    ),
    SampleChat(
        "delay-apology",
        "Apology for a late delivery",
        "u-miller",
        2,
        None,
        ("Put this politely in Japanese: the order is late.", "納品が遅れ、誠に申し訳ございません。"),
    ),
)


def fill(deployment: Deployment) -> Account:
    account = deployment.create_account(ACCOUNT_ID, retention_days=FIRST_PERIOD_DAYS)
    for folder_id, name in _FOLDERS.items():
        account.create_folder(name, folder_id=folder_id, settings={"language": "ja"})
    for sample in CHATS:
        chat = account.create_chat(
            user=sample.user,
            title=sample.title,
            chat_id=sample.id,
            folder_id=sample.folder_id,
            created_at=datetime.now(UTC) - timedelta(days=sample.age_days),
        )
        for number, turn in enumerate(sample.turns):
            chat.append("assistant" if number % 2 else "user", turn)
        for name in sample.attachments:
            chat.attach(name, _CSV)
        if sample.drafts:
            _write_drafts(chat, sample.drafts)
            account.record_network_access(chat.id, host="pypi.org")
        if sample.unfinished_upload:
            _abandon_an_upload(chat)
    return account


def _sandbox(chat: Chat) -> tuple["S3Client", str, str]:
    """A client with the chat's scratch credentials, and their bucket and prefix."""
    access = chat.scratch_access()
    bucket, prefix = access.uri.removeprefix("s3://").split("/", 1)
    return boto3.Session(botocore_session=None, **access.credentials).client("s3"), bucket, prefix


def _write_drafts(chat: Chat, drafts: int) -> None:
    """The app writes the first draft. The sandbox then overwrites it, which leaves old versions in S3."""
    file = chat.write_scratch("analysis.py", b"import pandas  # draft 1\n")
    s3, bucket, prefix = _sandbox(chat)
    for draft in range(2, drafts + 1):
        s3.put_object(Bucket=bucket, Key=f"{prefix}{file.id}/data", Body=f"import pandas  # draft {draft}\n")


def _abandon_an_upload(chat: Chat) -> None:
    """Leaves a multipart upload unfinished, like a sandbox that is stopped while it writes a large file."""
    s3, bucket, prefix = _sandbox(chat)
    key = f"{prefix}入出庫ログ.csv"
    upload_id = s3.create_multipart_upload(Bucket=bucket, Key=key)["UploadId"]
    s3.upload_part(Bucket=bucket, Key=key, UploadId=upload_id, PartNumber=1, Body=_CSV * 100)
