"""What the services that make a run share: where it is carried out, and how."""
