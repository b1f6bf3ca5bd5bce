"""What any of our processes needs: its machine, its folder, its event loop and a quick start."""
