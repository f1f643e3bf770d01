"""What a column's name says about its role. The values alone cannot tell a patient from a town."""

import re
from typing import Literal

_ENTITY = (
    "account|animal|author|batch|child|client|clinic|company|customer|device|doctor|donor|driver|employee|engine|"
    "family|farm|firm|group|hospital|household|individual|lot|machine|member|mouse|participant|patient|person|"
    "player|recording|respondent|school|sensor|session|site|speaker|specimen|student|subj|subject|user|vehicle|"
    "video|volunteer|writer"
)
_ENTITY_NAME = re.compile(rf"({_ENTITY})( ?(code|key|name|no|nr|num|number|ref))?|(.* )?({_ENTITY}) ?id")
_ID_NAME = re.compile(r"(.* )?(id|uid|pid|uuid|guid|key|mrn|serial)|id .*")
_CATEGORY_NAME = re.compile(
    r"\b(brand|cat|category|city|class|colou?r|country|county|department|district|industry|job|kind|level|make|model|"
    r"neighbou?rhood|occupation|postal|postcode|product|profession|province|region|sector|state|town|type|zip|zipcode)\b"
)
_TIME_NAME = re.compile(
    r"(t|time|day|week|month|quarter|period|step|timestep)( (id|idx|index|no|num|number|step))?"
    r"|(.* )?(date|datetime|timestamp|ts|at|unix time)"
)
# Such a date is an attribute of the row, like an age, and not the time at which it was observed.
_ATTRIBUTE_DATE_NAME = re.compile(r"birth|\b(born|dob|built|founded)\b")


def _normalize_name(name: str) -> str:
    """`subject#`, `SubjectID` and `subject_id` become `subject`, `subject id` and `subject id`."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def classify_name(name: str) -> Literal["identifier", "category"] | None:
    words = _normalize_name(name)
    if _ENTITY_NAME.fullmatch(words):
        return "identifier"
    if _CATEGORY_NAME.search(words):
        return "category"
    return "identifier" if _ID_NAME.fullmatch(words) else None


def is_time_name(name: str) -> bool:
    # T3 and t_1 are measurements, although their only word is "t".
    return not re.search(r"\d", name) and bool(_TIME_NAME.fullmatch(_normalize_name(name)))


def is_attribute_date_name(name: str) -> bool:
    return bool(_ATTRIBUTE_DATE_NAME.search(_normalize_name(name)))
