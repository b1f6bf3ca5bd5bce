"""The compiler, from a stack to a plan, and the Prefect flow that carries the plan out."""
