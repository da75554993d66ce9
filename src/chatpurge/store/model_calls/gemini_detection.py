"""Finds, in one call of the Gemini API or Vertex AI, the copies that it left at Google. No I/O."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from chatpurge.store.model_calls.calls import UNKNOWN, Call, PartOf, StoredCopy, field, seen_by, text

# Routes are matched at the end of a path, whose start depends on the version, the project and any proxy.
_MAKES = {
    r"/interactions$": "interaction",
    r"/cachedContents$": "cache",
    r"/fileSearchStores$": "file_search_store",
    r":(batchGenerateContent|asyncBatchEmbedContent)$|/batchPredictionJobs$": "batch",
}
_STORES_NOTHING = re.compile(
    r":(generateContent|streamGenerateContent|countTokens|computeTokens|embedContent|batchEmbedContents|predict)$"
)
# An upload is recorded later, when its bytes are sent. Updating a cache can change only its lifetime.
_NOTHING_TO_RECORD = re.compile(r"([:/]cancel|:fetchPredictOperation|/upload/.*files|/cachedContents/[^/]+)$")
_MODEL = re.compile(r"/((?:models|tunedModels|endpoints)/[^/:]+):\w+$")
_FILE_SEARCH_STORE = re.compile(r"/(fileSearchStores/[^/:]+)")


def accepts_store(path: str, *, vertex: bool) -> bool:
    generates = path.endswith((":generateContent", ":streamGenerateContent"))
    return path.endswith("/interactions") or (generates and not vertex)


class GeminiCall(Call):
    def __init__(self, method: str, path: str, body: Mapping[str, Any]) -> None:
        named = _MODEL.search(path)
        model = named[1] if named else text(body.get("model"))
        super().__init__(model and re.sub(r"^(.+/)?models/", "", model))
        if method in ("get", "delete") or _NOTHING_TO_RECORD.search(path):
            return
        self._kind = next((kind for route, kind in _MAKES.items() if re.search(route, path)), None)
        if self._kind:
            self._wants_id = body.get("store") is not False or bool(body.get("background"))
            if field(body, "batch", "inputConfig", "fileName"):
                # Its results go to a file, whose id is too long for the Files API to delete.
                self._exposed.append(UNKNOWN)
        elif _STORES_NOTHING.search(path):
            self._exposed.append(seen_by(self._model))
        elif store := _FILE_SEARCH_STORE.search(path):
            self._exposed.append(PartOf("file_search_store", store[1]))
        else:
            self._expose_model()
            self._exposed.append(UNKNOWN)

    def _find(self, document: dict[str, Any]) -> Iterator[StoredCopy]:
        if self._kind == "interaction":
            return self._made(field(document, "interaction", "id") or document.get("id"))
        return self._made(document.get("name"))


class GeminiUpload(Call):
    """The call that sends an upload's bytes. Only its response says whether they became a file."""

    def __init__(self) -> None:
        super().__init__()
        self._kind, self._wants_id = "file", True

    def _find(self, document: dict[str, Any]) -> Iterator[StoredCopy]:
        if "file" not in document:
            # The bytes went into a file search store, which was recorded when the upload began.
            self._kind = None
        return self._made(field(document, "file", "name"))
