"""Screening and risk classes of whole portfolios, from tables and files."""

from robustarray._backend.choice import require

require("pyarrow", "book")

from robustarray.book.class_profiles import Profile
from robustarray.book.classing import RiskClasses, risk_classes
from robustarray.book.model import Model
from robustarray.book.saved import load
from robustarray.book.screening import Screening, screen

__all__ = ["Model", "Profile", "RiskClasses", "Screening", "load", "risk_classes", "screen"]
