"""The words that survey files use, and how names are compared and shown."""

import re
import shlex
import unicodedata
from collections.abc import Sequence


def split_words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Column names, as `squeezed` leaves them. Where a file has several names for its species, the first listed is used.
SPECIES_COLUMNS = split_words(
    "species scientificname speciesname latinname sciname taxon taxonname taxa commonname comname vernacularname "
    "englishname speciescode speciesid alphacode spp sp spec otu otuid especie espece"
)
PLACES = split_words(
    "site station plot point location locality transect quadrat releve sample route island stand pond lake patch "
    "deployment camera recorder trap sitio parcela"
)
SITE_COLUMNS = tuple(
    place + end for place in PLACES for end in ("", "s", "id", "name", "code", "no", "nr", "num", "number")
)
VISIT_WORDS = split_words("visit survey occasion occ o y v rep replicate day night week round session det obs count j")
SEASON_COLUMNS = split_words("year yr season session period")
COUNT_WORDS = split_words(
    "count counts detected detection detections det present presence pres pa occurrence occ occupied abundance abund "
    "individuals ind cover seen observed obs y n number num quantity status"
)
CONFIDENCE_COLUMNS = split_words("confidence classificationprobability score probability conf")
TOTALS = split_words("total totals sum grandtotal rowtotal columntotal")
REMARKS = split_words("note notes comment comments remark remarks")
MEASURES = split_words(
    "total totals sum mean average richness abundance frequency freq count cover diversity shannon altitude alt "
    "elevation elev latitude lat longitude lon long easting northing utm area slope aspect depth ph temperature temp "
    "rainfall precipitation moisture salinity distance dist effort visits year month day date time season body mass "
    "weight length size height width wing trait id code number habitat treatment block observer canopy"
)

NOT_AVAILABLE = ("na", "n/a", "#n/a", "nan", "null", "<na>")
GAPS = ("", "-", ".", "--", "–", "—", "·")
YES = ("true", "yes", "y", "t", "present", "detected")
NO = ("false", "no", "n", "f", "absent", "not detected")
TICKS = ("x", "×", "✓", "+", "r", "2a", "2b", "2m", "<1")  # the later ones are Braun-Blanquet's
NO_SPECIES = split_words(
    "0 na nan null none nil nothing blank empty nospecies nobird nobirds noanimal noanimals nodetection nodetections "
    "nonedetected noneseen nothingseen norecord norecords noobservation noobservations nocall nocapture nocatch "
    "falsetrigger misfire unknown unidentified unidentifiable unclassified unid noid nocvresult vehicle setup "
    "noise engine siren environmental fireworks gun powertools humanvocal humannonvocal humanwhistle"
)


def name_key(name: str) -> str:
    """What is left of a name without its letter case, spacing and punctuation between words."""
    return re.sub(r"[\s_.]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def squeezed(name: str) -> str:
    """Only the letters and digits, without accents: `Scientific name` and `scientificName` agree."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", name)).casefold()


def tokens(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())


def first_few(names: Sequence[str], limit: int = 4) -> str:
    shown = [name if len(name) <= 40 else f"{name[:37]}..." for name in names[:limit]]
    shown = [re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name) for name in shown]
    return ", ".join(" ".join(name.split()) or "(empty)" for name in shown) + (", ..." if len(names) > limit else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 or noun.endswith('species') else 's'}"


def setting(key: str, value: str | Sequence[str]) -> str:
    """`key=value` as it must be typed in a shell."""
    quoted = [
        name
        if re.fullmatch(r"[A-Za-z_*][\w.*-]*|[1-9]\d*", name, re.ASCII)
        else '"{}"'.format(name.replace('"', r"\""))
        for name in ([value] if isinstance(value, str) else value)
    ]
    return shlex.quote(f"{key}={quoted[0]}" if isinstance(value, str) else f"{key}=[{','.join(quoted)}]")
