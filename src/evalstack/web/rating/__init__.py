"""The pages where people label cases, and see how the judges agree with them."""
