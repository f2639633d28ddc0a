"""What a survey brought back."""

from scenarios.responses.reader import Responses, read_responses

__all__ = ["Responses", "read_responses"]
