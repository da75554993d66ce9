"""The former names of `ProviderMock` and its keys."""

from tests.provider_mock import KEYS
from tests.provider_mock import ProviderMock as ModelMock

__all__ = ["KEYS", "ModelMock"]
