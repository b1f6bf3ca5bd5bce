"""What the tests share: a workspace to work in, a provider on loopback and a throwaway PostgreSQL."""
