"""Writes what calls left at a provider to the ledger, for the wrappers of every SDK."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from chatpurge.catalogue.model_names import parse_bedrock
from chatpurge.core.errors import ChatpurgeError, InvalidInput
from chatpurge.store.model_calls.calls import UNKNOWN, Call, Found, PartOf, StoredCopy, seen_by


class Tracker(Protocol):
    def _track(self, *, connection: str, kind: str, remote_id: str | None, model: str | None) -> object: ...


class NotRecorded(ChatpurgeError):
    """The provider was called, but tracking failed. To recover, pass each of `copies` to `track`."""

    def __init__(self, message: str, copies: tuple[StoredCopy, ...] = ()) -> None:
        super().__init__(message)
        self.copies = copies


@dataclass(frozen=True)
class Recorder:
    owner: Tracker
    connection: str
    store: bool | None = None
    # The connection's provider, and the kinds that it accepts, where they are known.
    provider: str | None = None
    kinds: Collection[str] | None = None
    # The provider that requests really go to. It differs from `provider` if an `openai` connection has
    # another base URL, and is None if it is not known.
    reaches: str | None = None
    # The Region of a `bedrock` connection, if the deployment says.
    region: str | None = None
    # Looks up, by kind and id, a copy that this same owner has tracked. The field is None if the owner has no
    # way to look that up.
    own_copy: Callable[[str, str], StoredCopy | None] | None = None
    # Whether anybody has tracked the copy of this kind and id.
    has_owner: Callable[[str, str], bool] = lambda kind, remote_id: False

    def require_provider(self, *possible: str, speaks_openai: bool = False) -> None:
        provider = self.reaches if speaks_openai else self.provider
        if provider and provider not in possible:
            raise InvalidInput(
                f"the client calls {' or '.join(possible)}, but connection {self.connection!r} is for"
                f" {provider} and could never delete its copies"
            )

    def watch(self, call: Call, region: str | None = None) -> "Watch":
        """Starts watching a call. For Bedrock, `region` is the Region that the client calls."""
        return Watch(self, call, region)


@dataclass(frozen=True)
class Watch:
    """One call, from its request to the end of its answer."""

    recorder: Recorder
    call: Call
    region: str | None

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Records the call even if it fails or times out, because it may have reached the model."""
        try:
            yield
        except NotRecorded as failure:
            failure.copies += self._trackable(self.call.exposure())
            raise
        finally:
            self.record(self.call.exposure())

    @asynccontextmanager
    async def asending(self) -> AsyncIterator[None]:
        try:
            yield
        except NotRecorded as failure:
            failure.copies += self._trackable(self.call.exposure())
            raise
        finally:
            await self.arecord(self.call.exposure())

    def record(self, found: list[Found]) -> None:
        owner, connection = self.recorder.owner, self.recorder.connection
        left = self._trackable(found)
        try:
            left = self._trackable([self._claimed(one) for one in found])
            while left:
                kind, remote_id, model = left[0]
                owner._track(connection=connection, kind=kind, remote_id=remote_id, model=model)
                left = left[1:]
        except Exception as error:
            cause = error if isinstance(error, InvalidInput) else type(error).__name__
            what = f"{left[0].kind} {left[0].remote_id or 'without an id'}"
            raise NotRecorded(f"could not track {what} on {connection!r}: {cause}", left) from error

    async def arecord(self, found: list[Found]) -> None:
        if found:
            # A user who closes the tab cancels the task. The id must be written all the same.
            await asyncio.shield(asyncio.to_thread(self.record, found))

    def _trackable(self, found: list[Found]) -> tuple[StoredCopy, ...]:
        kinds, copies = self.recorder.kinds, []
        for one in found:
            copy = one.unclaimed if isinstance(one, PartOf) else one
            copy = copy._replace(model=self._in_region(copy.model))
            if kinds is None or copy.kind in kinds:
                copies.append(copy)
            else:
                # The connection does not know this kind, because it is another provider's compatible
                # endpoint. A completion there is an ordinary call, and any other kind is also recorded as
                # unknown.
                copies += [seen_by(copy.model)] + ([] if copy.kind == "completion" else [UNKNOWN])
        return tuple(dict.fromkeys(copies))

    def _in_region(self, model: str | None) -> str | None:
        """Turns the model's name into an ARN if the call went to a Region other than its connection's.

        A receipt shows the connection's Region, unless the model is an ARN that names another.
        """
        elsewhere = self.recorder.provider == "bedrock" and self.region not in (None, self.recorder.region)
        if not elsewhere or model is None or model.startswith("arn:"):
            return model
        resource = "inference-profile" if parse_bedrock(model).profile else "foundation-model"
        return f"arn:aws:bedrock:{self.region}::{resource}/{model}"

    def _claimed(self, found: Found) -> Found:
        """Decides what to track for content that is part of an existing copy.

        If the copy is this owner's, the content is erased with it. The copy is tracked again, so that the
        provider's retention is counted from this call.
        """
        if not isinstance(found, PartOf):
            return found
        if self.recorder.own_copy is None:
            return found.generated or found
        own = self.recorder.own_copy(found.kind, found.remote_id)
        if own is not None:
            return found.generated or own
        # The copy has another owner, and this owner added content to it. So this owner becomes one of its
        # owners too: the other's purge must not destroy that content, and this one's purge must reach it.
        if found.is_added and self.recorder.has_owner(found.kind, found.remote_id):
            return StoredCopy(found.kind, found.remote_id, None)
        return found

    def read(self, response: Any, *, stream: bool) -> None:
        """Records from an httpx response, and leaves it for the SDK to read."""
        try:
            if self.call.reads_body and response.is_success:
                if _is_event_stream(response, stream):
                    self._read_stream(response)
                else:
                    self.record(self.call.read_document(response.read()))
            self.record(self.call.exposure())
        except BaseException:
            response.close()
            raise

    async def aread(self, response: Any, *, stream: bool) -> None:
        try:
            if self.call.reads_body and response.is_success:
                if _is_event_stream(response, stream):
                    await self._aread_stream(response)
                else:
                    await self.arecord(self.call.read_document(await response.aread()))
            await self.arecord(self.call.exposure())
        except BaseException:
            await response.aclose()
            raise

    def _read_stream(self, response: Any) -> None:
        """Reads a stream up to its id at once, since the caller may never read it.

        The caller then gets the whole stream, and later events are recorded as the caller reads them.
        """
        chunks = response.iter_bytes()
        head: list[bytes] = []
        broken: Exception | None = None
        try:
            while self.call.awaits_id and (chunk := next(chunks, None)) is not None:
                head.append(chunk)
                self.record(self.call.read_events(chunk))
        except NotRecorded:
            raise
        except Exception as error:
            # Raised when the caller reads, where the SDK turns it into one of its own errors.
            broken = error

        def replay(chunk_size: int | None = None) -> Iterator[bytes]:
            del response.iter_bytes
            try:
                yield from head
                if broken:
                    raise broken
                for chunk in chunks:
                    self.record(self.call.read_events(chunk))
                    yield chunk
            finally:
                chunks.close()

        response.iter_bytes = replay

    async def _aread_stream(self, response: Any) -> None:
        chunks = response.aiter_bytes()
        head: list[bytes] = []
        broken: Exception | None = None
        try:
            while self.call.awaits_id and (chunk := await anext(chunks, None)) is not None:
                head.append(chunk)
                await self.arecord(self.call.read_events(chunk))
        except NotRecorded:
            raise
        except Exception as error:
            broken = error

        async def replay(chunk_size: int | None = None) -> AsyncIterator[bytes]:
            del response.aiter_bytes
            try:
                for chunk in head:
                    yield chunk
                if broken:
                    raise broken
                async for chunk in chunks:
                    await self.arecord(self.call.read_events(chunk))
                    yield chunk
            finally:
                await chunks.aclose()

        response.aiter_bytes = replay


def _is_event_stream(response: Any, asked_for_one: bool) -> bool:
    return asked_for_one or "text/event-stream" in response.headers.get("content-type", "")
