"""Tables of results: their forms, and the questions that their rows make up."""

from .completed import Completed, completed_studies
from .questions import Questions, ask
from .studies import Dropped, Studies

__all__ = ["Completed", "Dropped", "Questions", "Studies", "ask", "completed_studies"]
