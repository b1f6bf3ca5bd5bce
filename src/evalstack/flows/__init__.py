"""All that imports Prefect: the flow and its tasks, deployments, the private server and Dask."""
