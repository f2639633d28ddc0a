"""The mixed-integer linear program, solved by outer approximation."""
