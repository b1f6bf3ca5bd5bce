"""What the web app's workbench does: edit a workspace's files, and work on them in processes of their own."""
