"""Conversations: the user's side, scripted or simulated, and a target that answers turn by turn."""
