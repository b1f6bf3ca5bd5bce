"""A table of production traffic."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Column, DateTime, MetaData, Table, Text, create_engine

from evalstack.registry.connection.location import store_url as resolved

QUERY = "SELECT id, answer FROM chats WHERE at >= :start AND at < :end"


class Traffic:
    def __init__(self, url):
        self.url, self.engine = url, create_engine(resolved(url))
        self.table = Table(
            "chats", MetaData(), Column("id", Text), Column("answer", Text), Column("at", DateTime(timezone=True))
        )
        self.table.create(self.engine)

    def add(self, **seconds_ago):
        with self.engine.begin() as connection:
            for name, age in seconds_ago.items():
                connection.execute(
                    self.table.insert().values(id=name, answer=name, at=datetime.now(UTC) - timedelta(seconds=age))
                )

    def dataset(self, **options):
        return {"sql": {"url": self.url, "query": QUERY, **options}}
