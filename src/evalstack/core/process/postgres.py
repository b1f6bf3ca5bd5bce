"""How to connect to PostgreSQL, for the store and for a user's query alike."""


def driver_arguments(driver: str) -> dict[str, None]:
    """The settings for psycopg's connections.

    psycopg prepares a statement that it sees often. Behind a pooler, the next transaction gets another session.
    """
    return {"prepare_threshold": None} if driver == "psycopg" else {}
