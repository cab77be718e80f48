"""What a log's columns are called. Each pattern must match a whole name, in lower case and without gaps or accents."""

import re
from collections.abc import Iterable

from covey.tables.columns.lexicon import plain

_ID = "(id|no|nr|num|number|nummer|key|ref|code|uuid)"
_CUSTOMER = (
    "(customer|cust|client|cliente|kunden?|user|member|buyer|shopper|donor|subscriber|patient|guest|account|household"
    "|visitor|player|rider|cardholder|loyalty|loyaltycard)"
)
_ORDER = "(order|invoice|transaction|receipt|basket|session)"
_EVENT = f"({_ORDER}|salesorder|trans|txn|bill|booking|purchase|sale|visit|ticket|trip|payment|bestell|rechnungs)"
_CURRENCY = "(usd|eur|gbp|inr|brl|cad|aud)?"
_NOT_PAID = "(?!.*(discount|tax|vat|ship|freight|fee|cost|profit|refund|quantity|qty|items|units|count|lifetime))"

CUSTOMER = [
    f"{_CUSTOMER}unique{_ID}",
    f"{_CUSTOMER}{_ID}|{_ID}{_CUSTOMER}",
    f"{_CUSTOMER}?email(address)?",
    f"{_CUSTOMER}(name)?",
]
ORDER = [f"(order|invoice){_ID}", f"{_EVENT}{_ID}|{_ID}{_EVENT}", _ORDER]
QUANTITY = [
    "(order|line|lineitem|item|product)?(quantity|qty|units|menge|anzahl|quantite|cantidad|quantidade)"
    "(ordered|sold|purchased)?"
]
PRICE = [
    f"(unit|line|lineitem|item|product|sales?|selling|net|einzel|stuck)?(price|preis|prix|precio|preco)"
    f"(each|perunit|peritem|unitaire|unitario)?{_CURRENCY}",
    f"(list|retail)price{_CURRENCY}",
]
AMOUNT = [f"{_NOT_PAID}.*(amount|amt|total|revenue|sales|spend|spent|value|paid|fare|betrag|umsatz|montant|importe).*"]
DATE = [f".*({_EVENT}|created|event|paid).*", "date|datetime|timestamp|time", "(?!.*(ship|deliver|due|return|upd)).*"]
EPOCH = [".*(time|date|stamp|epoch|created).*|ts"]
SERIAL = [".*(date|datum|fecha|time|timestamp|ed(at|on))|date.*"]
CALENDAR = [f".*(year|quarter|qtr|month|week|day|hour|time|line){_ID}?"]


def called(patterns: list[str], names: Iterable[str]) -> list[str]:
    """The names that fit, those of the first pattern first."""
    squeezed = {name: re.sub("[^a-z0-9]", "", plain(name.replace("#", "no"))) for name in names}
    return list(dict.fromkeys(name for each in patterns for name in squeezed if re.fullmatch(each, squeezed[name])))
