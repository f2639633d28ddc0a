"""What a survey brought back."""

from scenarios.readers.responses.reader import Responses, read_responses

__all__ = ["Responses", "read_responses"]
