"""Where tunery keeps this user's files."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    return Path(os.environ.get("TUNERY_HOME") or platformdirs.user_data_dir("tunery")).expanduser().absolute()


def database_path() -> Path:
    """The embedded store."""
    return home() / "tunery.db"
