"""Logging for servers and workers: lines to read, or one JSON object a line. Neither shows a secret."""

import json as jsonlib
import logging
import re
from datetime import UTC, datetime

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}
# tunery logs no secret itself, but the libraries under it may quote a URL.
_SECRET = re.compile(r"(?<=://)([^\s:/@]*):[^\s/\"]*@|\btunery_[\w-]{43}(?![\w-])")


def configure(json: bool = False) -> None:
    """Sends tunery's events, and other libraries' warnings, to stderr."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("tunery").setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def __init__(self, json: bool) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._json = json

    def format(self, record: logging.LogRecord) -> str:
        line = self._as_json(record) if self._json else super().format(record)
        return _SECRET.sub(lambda found: "***" if found[1] is None else f"{found[1]}:***@", line)

    def _as_json(self, record: logging.LogRecord) -> str:
        event = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in record.__dict__.items() if name not in _STANDARD},
        }
        if record.exc_info:
            event["traceback"] = self.formatException(record.exc_info)
        return jsonlib.dumps(event, default=str)
