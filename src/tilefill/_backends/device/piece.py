"""Writes the statements that make one piece of the output.

A row has at least as many words as a piece, so a piece has a part in one row or two. The loops
outside the row are followed once for each part, and those within it for each word, unless the
part is a run that can be read whole. So the end of a row costs a warp little more than its middle.

For loop k, `i` is its index, `s` the offset in the source, and `side` that of the padding or -1.
A row begins at word `begin` of the piece, which is negative unless it is the piece's second row.
The opposite sign would need `max(a, -b)`, whose minus ptxas may lose when it fuses two of those.
"""

from ..._plan import Map
from .variant import Variant

Lines = list[str]
_PERIODS = {Map.WRAP: "{}", Map.SYMMETRIC: "2 * {}", Map.REFLECT: "max(2 * {} - 2, (Index)1)"}


def making(variant: Variant) -> str:
    return "\n".join(_Piece(variant).lines())


def _block(head: str, lines: Lines) -> Lines:
    return [f"{head} {{".lstrip(), *[f"  {line}" for line in lines], "}"]


def _unrolled(lines: Lines) -> Lines:
    return ["#pragma unroll", *_block("for (int j = 0; j < WORDS; ++j)", lines)]


def _rolled(head: str, lines: Lines) -> Lines:
    return ["#pragma unroll 1", *_block(f"for ({head})", lines)]


def _search(position: str, length: str) -> str:
    is_new = f"{position} < found.begin || {position} >= found.end"
    return f"if ({is_new}) found = search(table, {length}, found, {position});"


class _Piece:
    def __init__(self, variant: Variant) -> None:
        self.variant, self.row, self.last = variant, variant.row, len(variant.loops) - 1
        self.has_pattern = variant.inline == "pattern"
        self.pads = variant.has(Map.CONSTANT, Map.RAGGED)

    def lines(self) -> Lines:
        lines = [
            "GLOBAL const Source* source = POINTER(const Source, p.source);",
            "GLOBAL const i64* item = table;",
        ]
        pattern = "p.values[(Index)piece - DIVIDE((Index)piece, pattern) * P(pattern)]"
        if self.variant.words_per_piece == 1:
            lines += self._follow("first", 0, self.last + 1)
            lines += [f"const Index out_offset = {self._offset('out_stride')};"] * (
                not self.variant.dense
            )
            word = self._converted(self._given(), self._offset("factor_stride"))
            if self.pads:
                word = f"side{self.last} < 0 ? {word} : {self._padding(pattern)}"
            return [*lines, f"const Word made = {word};"]
        quarters = "0, 0, 0, 0"
        if self.has_pattern:
            lines.append(f"const Piece pattern = {pattern};")
            quarters = "pattern.x, pattern.y, pattern.z, pattern.w"
        lines.append(f"unsigned quarters[4] = {{{quarters}}};")
        part = [
            "/* The words low:high of the piece lie in this row. */",
            "const int low = (int)max(begin, (Index)0);",
            "const int high = (int)min(begin + P(row_size), (Index)WORDS);",
            *(self._run() if self.variant.has_runs else self._each_word()),
        ]
        if not self.row:
            return [*lines, "const Index row = 0, begin = P(head) - (Index)piece * WORDS;", *part]
        if self.has_pattern:
            part = _block(f"if (side{self.row - 1} < 0)", part)
        return [
            *lines,
            "Index row = DIVIDE(max(first, (Index)0), row_size);",
            "Index begin = row * P(row_size) - first;",
            "#pragma unroll 1",
            *_block(
                "do", [*self._follow("row", 0, self.row), *part, "begin += P(row_size), ++row;"]
            ),
            "while (begin < min(P(total) - first, (Index)WORDS));",
        ]

    def _field(self, k: int, name: str) -> str:
        return "0" if name in self.variant.loops[k].zeros else f"P(loop{k}_{name})"

    def _offset(self, stride: str) -> str:
        return " + ".join(f"i{k} * {self._field(k, stride)}" for k in range(self.last + 1))

    def _outside(self, k: int) -> tuple[str, str]:
        """The `s` and `side` that loop k starts from."""
        return (f"s{k - 1}", f"side{k - 1}") if k else ("0", "-1")

    def _follow(self, number: str, first: int, end: int) -> Lines:
        """Splits `number` into the indices of the loops first:end, and applies their maps."""
        lines = []
        for k in range(end - 1, first, -1):
            lines += [
                f"const Index outer{k} = DIVIDE({number}, loop{k}_size);",
                f"const Index i{k} = {number} - outer{k} * P(loop{k}_size);",
            ]
            number = f"outer{k}"
        lines.append(f"const Index i{first} = {number};")
        for k in range(first, end):
            lines += [f"Index s{k}, side{k};", *_block("", self._map(k))]
        return lines

    def _map(self, k: int) -> Lines:
        kind, (base, side) = self.variant.loops[k].map, self._outside(k)
        stride, length = self._field(k, "source_stride"), f"P(loop{k}_length)"
        steps = [f"Index at = P(loop{k}_start) + i{k} * P(loop{k}_step);"]
        quotient, divisor = f"DIVIDE(at, loop{k}_divisor)", f"P(loop{k}_divisor)"
        its_source = "source = POINTER(const Source, item[0]) + P(item_offset);"
        if (axis := self.variant.loops[k].item_axis) >= 0 and kind is not Map.PACKED:
            steps = [f"Index at = START(item, {axis}) + i{k};"]
            stride, length = f"STRIDE(item, {axis})", f"LENGTH(item, {axis})"
        if kind is Map.IDENTITY:
            steps = [f"const Index at = i{k};"]
        elif kind is Map.ITEMS:
            return [f"item = ITEM(i{k});", its_source, f"s{k} = 0, side{k} = -1;"]
        elif kind is Map.PACKED:
            steps = [
                _search(f"i{k}", length),
                "item = ITEM(found.index);",
                its_source,
                f"const Index at = START(item, 0) + i{k};",
            ]
            stride = "STRIDE(item, 0)"
        elif kind is Map.RAGGED:
            steps.append(f"const bool outside = (Unsigned)at >= (Unsigned){length};")
            side = f"outside ? 0 : {side}"
        elif kind is Map.CONSTANT:
            steps.append(f"const bool outside = (Unsigned)at >= (Unsigned){length};")
            before, after = self._field(k, "before"), self._field(k, "after")
            side = f"!outside ? {side} : at < 0 ? {before} : {after}"
        elif kind is Map.EDGE:
            steps.append(f"at = min(max(at, (Index)0), {length} - 1);")
        elif kind is Map.REPEAT:
            steps.append(f"at = {quotient};")
        elif kind is Map.COUNTS:
            steps += [_search("at", length), "at = found.index;"]
        else:
            if axis < 0:
                steps.append(f"at -= {quotient} * {divisor};")
            else:  # each item has a period of its own, and most positions need no division
                divisor = "period"
                steps += [
                    f"const Index period = {_PERIODS[kind].format(length)};",
                    "if ((Unsigned)at >= (Unsigned)period) at %= period;",
                    "if (at < 0) at += period;",
                ]
            if kind is not Map.WRAP:
                steps.append(f"at = min(at, {divisor} - at - {int(kind is Map.SYMMETRIC)});")
        # Outside the source the sum may overflow, which only unsigned numbers are allowed to.
        offset = f"(Index)((Unsigned){base} + (Unsigned)at * (Unsigned){stride})"
        return [*steps, f"s{k} = {offset};", f"side{k} = {side};"]

    def _given(self) -> str:
        is_inline = self.variant.inline == "source"
        return f"p.values[P(source) + s{self.last}]" if is_inline else f"source[s{self.last}]"

    def _converted(self, given: str, factor: str) -> str:
        numbers = self.variant.numbers
        if numbers is None or not numbers.computes:
            return f"convert({given})" if numbers else given
        table = "POINTER(const Factor, p.factors)"
        if self.variant.inline_factors:
            table, factor = "p.inline_factors", f"P(factors) + {factor}"
        factors = [f"{table}[{factor} + {n} * P(factor_plane)]" for n in range(3)]
        return f"convert({given}, {', '.join(factors)})"

    def _padding(self, pattern: str) -> str:
        place = f"side{self.last} + {self._offset('constant_stride')}"
        if self.variant.inline == "constant":
            return f"p.values[P(padding) + {place}]"
        return pattern if self.has_pattern else f"POINTER(const Word, p.padding)[{place}]"

    def _kept(self, first: str, end: str) -> str:
        """Keeps the words first:end of `part`. Only a pattern is not overwritten in its turn."""
        return f"keep(quarters, part, {first}, {end if self.has_pattern else 'WORDS'});"

    def _each_word(self) -> Lines:
        """Words beyond the row repeat its ends, since a test for each would cost more. All are
        read before any is converted, so that the reads overlap."""
        read = [
            "const Index n = max(min(x + j, P(row_size) - 1), (Index)0);",
            *self._follow("n", self.row, self.last + 1),
            f"factor[j] = {self._offset('factor_stride')};",
        ]
        word = self._converted("given[j]", "factor[j]")
        if self.pads:
            read += [
                f"is_inside[j] = side{self.last} < 0;",
                f"given[j] = is_inside[j] ? {self._given()} : 0;",
                f"padding[j] = is_inside[j] ? 0 : {self._padding('word_of(quarters, j)')};",
            ]
            word = f"is_inside[j] ? {word} : padding[j]"
        else:
            read.append(f"given[j] = {self._given()};")
        return [
            "Source given[WORDS]; Word padding[WORDS]; Index factor[WORDS]; bool is_inside[WORDS];",
            "const Index x = first - row * P(row_size);",
            *_unrolled(read),
            "unsigned part[4] = {0, 0, 0, 0};",
            *_unrolled([f"put(part, j, {word});"]),
            self._kept("low", "high") if self.row else "keep(quarters, part, 0, WORDS);",
        ]

    def _run(self) -> Lines:
        """Reads the words from:to four bytes at a time. Those of a border go one by one, as all
        do where the run would read beyond the source."""
        k, (base, _) = self.row, self._outside(self.row)
        kind, is_batch = self.variant.loops[k].map, self.variant.is_batch
        first = "RUN_FROM(item)" if is_batch else "p.run_from"
        count = "RUN_COUNT(item)" if is_batch else "p.run_count"
        is_safe = f"(Unsigned)offset - (Unsigned){first} < (Unsigned){count}"
        read = ["unsigned part[4];", "read_run(part, (u64)(source + offset));"]
        lines = [
            *self._within_source(),
            f"const Index offset = {base} - origin;",
            f"const bool is_run = {is_safe}{'' if kind is Map.IDENTITY else ' && from < to'};",
            *_block("if (is_run)", [*read, self._kept("from", "to")]),
        ]
        word = [
            *self._follow("(j - begin)", k, self.last + 1),
            f"put(quarters, j, {self._given()});",
        ]
        if kind in (Map.IDENTITY, Map.CONSTANT, Map.RAGGED):  # which read nothing for a border
            return [*lines, *_block("else", _rolled("int j = from; j < to; ++j", word))]
        skipping = ["const int j = n < from ? n : n + length;", *word]
        return [
            *lines,
            "const int length = is_run ? to - from : 0;",
            *_rolled("int n = low; n < high - length; ++n", skipping),
        ]

    def _within_source(self) -> Lines:
        """The source's row begins at word `origin` of the piece, and gives the words from:to."""
        k, loop = self.row, self.variant.loops[self.row]
        if loop.map is Map.IDENTITY:
            return ["const Index origin = begin;", "const int from = low, to = high;"]
        unit = "1" if k == self.last else f"P(loop{self.last}_size)"
        start, length = "P(run_start)", f"P(loop{k}_length)"
        if loop.map is Map.RAGGED:
            start, length = f"START(item, {loop.item_axis})", f"LENGTH(item, {loop.item_axis})"
        return [
            f"const Index origin = begin - {start} * {unit};",
            "const int from = (int)min(max((Index)low, origin), (Index)WORDS);",
            f"const int to = (int)max(min((Index)high, origin + {length} * {unit}), (Index)0);",
        ]
