"""One view of the plain, channels-last and channel-blocked layouts."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ChannelViewParams:
    """A tensor stored as [batch][blocks][positions][block]."""

    batch: int
    channels: int
    positions: int
    block: int  # 1 in the plain layout, and `channels` in channels-last
