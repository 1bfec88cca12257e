# These come after jaq's definitions, and so take their place. Operators here are still jaq's.

def any(items; test): _any(items | test);
def all(items; test): _all(items | test);
def any(test): any(.[]; test);
def all(test): all(.[]; test);
def IN(allowed): any(allowed as $one | _eq(.; $one); .);
def IN(items; allowed): any(_eq(items; allowed); .);

def min: _min;
def max: _max;
def add: _sum;
def add(items): [items] | _sum;
def fabs: abs;

def _first_of(choices): first((choices | values), null);
def from_entries:
    map({(_first_of(.key, .Key, .name, .Name, .k, .K) | tostring):
        _first_of(.value, .Value, .v, .V)}) | _sum // {};
def with_entries(change): to_entries | map(change) | from_entries;
def leaf_paths: paths(scalars);
def del(unwanted):
    reduce ([path(unwanted)] | unique | reverse[]) as $path
        (.; if getpath($path[:-1]) == null then . else getpath($path) |= empty end);

# Assignments make the objects that are missing on their way, as jq's do.
def _assign(places; $new): reduce path(places) as $path (.; _set($path; $new) | _pay);
def _update(places; change):
    reduce path(places) as $path
        (.; _set($path; first((getpath($path) | change), error("an update gives no value"))));
def _default(places; $new): _update(places; . // $new);

def _ltrimstr($start): ltrimstr($start);
def ltrimstr($start): if isstring and ($start | isstring) then _ltrimstr($start) end;
def _rtrimstr($ending): rtrimstr($ending);
def rtrimstr($ending): if isstring and ($ending | isstring) then _rtrimstr($ending) end;

def test($regex; $flags): _test($regex; $flags);
def test($regex): _test($regex; "");
def sub($regex; replacement; $flags):
    split_matches($regex; $flags)
    | map(if isarray then first(capture_of_match | replacement) end) | _sum;
def sub($regex; replacement): sub($regex; replacement; "");
def gsub($regex; replacement; $flags): sub($regex; replacement; "g" + $flags);
def gsub($regex; replacement): sub($regex; replacement; "g");

# What follows can build far more than it is given, so it pays first.

def split($separator): _pay(utf8bytelength) | _divide(.; $separator | tostring);
def join($separator):
    _pay(length * ($separator // "" | utf8bytelength)) | _pay_for_text
    | [.[] | $separator, (values | tostring)] | .[1:] | _sum // "";
def _explode: explode;
def explode: _pay(utf8bytelength * 32) | _explode;
def _contains($wanted): contains($wanted);
def contains($wanted):
    if isstring then . else _pay(_search_cost($wanted)) end | _contains($wanted);
def inside($whole): . as $part | $whole | contains($part);
def _indices($wanted): indices($wanted);
def indices($wanted):
    if . != null then _pay(_search_cost($wanted) + length * 16) | _indices($wanted) end;
def index($wanted): indices($wanted)[0];
def rindex($wanted): indices($wanted)[-1];
def _strftime($format): strftime($format);
def strftime($format): _pay($format | utf8bytelength * 64) | _strftime($format);

def _cells(quoted): map(if isstring then quoted elif . == null then "" else tojson end);
def @csv: _cells("\"" + (split("\"") | join("\"\"")) + "\"") | join(",");
def @tsv:
    _cells(reduce (["\\", "\\"], ["\t", "t"], ["\n", "n"], ["\r", "r"]) as [$plain, $letter]
        (.; split($plain) | join("\\" + $letter))) | join("\t");
