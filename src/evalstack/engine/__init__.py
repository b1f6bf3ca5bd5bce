"""The compiler and the work of a step: plan, jobs, reuse, executors and forecast. Nothing here imports Prefect."""
