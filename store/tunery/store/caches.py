"""Texts that other tuners, such as Helion, keep here under keys of their own. tunery neither reads nor checks them."""

from sqlalchemy import func, select

from tunery.store.database import Database
from tunery.store.errors import OverQuota
from tunery.store.sql import NOW, upsert
from tunery.store.tables import cache_entries

MAX_ENTRIES_PER_TOKEN = 100_000
_MAX_REPLY_BYTES = 3 << 20


def put(database: Database, cache: str, key: str, text: str, owner: str) -> None:
    """The later text replaces the earlier."""
    is_another = (cache_entries.c.cache != cache) | (cache_entries.c.key != key)
    with database.write() as connection:
        held = select(func.count()).where(cache_entries.c.owner == owner, is_another)
        if connection.execute(held).scalar_one() >= MAX_ENTRIES_PER_TOKEN:
            raise OverQuota(f"this token has stored the limit of {MAX_ENTRIES_PER_TOKEN:,} cache entries")
        content = {"text": text, "owner": owner, "stored_at": NOW}
        new = upsert(connection, cache_entries).values(cache=cache, key=key, **content)
        connection.execute(new.on_conflict_do_update(index_elements=cache_entries.primary_key.columns, set_=content))


def newest(database: Database, cache: str, key: str, most: int) -> list[str]:
    """The text of that key, or without one the newest that fit in a reply."""
    chosen = [cache_entries.c.cache == cache, *([cache_entries.c.key == key] if key else [])]
    query = select(cache_entries.c.text).where(*chosen).order_by(cache_entries.c.stored_at.desc()).limit(most)
    texts, room = [], _MAX_REPLY_BYTES
    with database.read() as connection, connection.scalars(query) as found:
        for text in found:
            if (room := room - len(text.encode())) < 0:
                break
            texts.append(text)
    return texts
