"""The scheduler: ticks, webhooks and upkeep."""
