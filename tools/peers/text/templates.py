"""Small templates for the tests, each on one part of Jinja."""

CHAT = """{{- bos_token }}
{%- for message in messages %}
    {%- if message.role not in ['system', 'user', 'assistant'] %}
        {{- raise_exception('There is no role ' ~ message.role) }}
    {%- endif %}
<|im_start|>{{ message.role }}
{{ message.content | trim }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}
"""

VARIABLES = {
    "messages": [
        {"role": "system", "content": " Be brief. "},
        {"role": "user", "content": 'Hi, "you" — it\'s\n日本 😀\\'},
        {"role": "assistant", "content": "<think>\nWell.\n</think>\n\nHello!", "calls": [1, 2]},
    ],
    "tool": {"name": "f", "Z": None, "items": [1, 2.5, True, {}], "é\x01": {"a": []}},
    "add_generation_prompt": True,
    "bos_token": "<s>",
}

PARTS = {
    "a whole chat": CHAT,
    "white space": "a \n  {% if 1 %}\n b {% endif %}\n\t{#c#}\n {%+ if 1 +%}\nx {{- ' y' -}} \n"
    " {{ 1 }}\n{%- endif -%} \n z {# c -#} .\n\n",
    "ends of lines": "a\r\n{% if 1 %}\r\n{{ 'b\r\nc' }}\r{% endif %}\r\n",
    "raw": "{% raw %}\n{{ x }} {% if %} {%- endraw %}\n{%- raw -%} {# y #}\n  {% endraw %} z",
    "strings": r"""{{ 'a\n\t\\\'\x41\u00e9\U0001F600\101\q' "b'" '}}' }}{{ {'a': {'b': 1}} }}""",
    "numbers": "{{ [1_000, 1.5, 1e3, 1e16, 1.5e-7, 0.0001, -0.1, 1/3, 7 // -2, -7 % 3, 7.5 % -2,"
    " 7.5 // 2, 2 ** 10, 2 ** -1, 2 * 3 + 4 * -5, 1 - 2 - 3, true + 1, 0.5 * 3 - 1 + 2.0] }}",
    "logic": "{{ [1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 'a' <= 'b', [1, 2] < [1, 3], 0 or 'x', 1 and [],"
    " not x, 'a' not in 'b', 2 in [1, 2], 'Z' in tool, 1 in x, (1,) != [1], none == none,"
    " {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, 1 if 0 else 2 if 0 else 3] }}{{ 1 if 0 }}",
    "sequences": "{{ [1] + [2], 'ab' * 2, 2 * [0], 1 ~ none ~ x, (), (1,), '%s"
    " is %d%%' % ('a', 2.7) }}",
    "indices": "{% set s = 'añb😀c' %}{{ [s[1], s[-2], s[1:4], s[::-1], s[9], s[:-9], s[3:1],"
    " messages[-1].calls.0, [1, 2, 3, 4][-1:0:-2], (1, 2)[5:], tool['items'], tool.Z.y] }}",
    "printing": "{{ messages }} {{ tool }} {{ [\"it's\", '\u00a0\u200b'] }} {{ none }} {{ false }}",
    "JSON": "{{ messages[1] | tojson }}{{ tool | tojson(indent=2) }}{{ {1: none} | tojson }}"
    "{{ [messages[1], tool] | tojson(ensure_ascii=true, separators=(',', ':'), sort_keys=true) }}",
    "loops": "{% for a in 'xyz' if a != 'y' %}{{ [loop.index, loop.index0, loop.first, loop.last,"
    " loop.length, loop.revindex, loop.revindex0, loop.previtem, loop.nextitem] }}{% endfor %}"
    "{% for k, v in tool.items() %}{{ k }}{% for b in x %}{% else %}-{% endfor %}{% endfor %}"
    "{% for i in range(9, 0, -2) %}{% if i == 7 %}{% continue %}{% elif i < 4 %}{% break %}"
    "{% endif %}{{ i }}{% endfor %}{% for (a, b), c in [((1, 2), 3)] %}{{ a, b, c }}{% endfor %}",
    "scopes": "{% set a = 1 %}{% set ns = namespace(n=0) %}{% for i in range(3) %}{{ a }}"
    "{% set a = a + i %}{% set ns.n = ns.n + a %}{% endfor %}{% if 1 %}{% set b, c = 5, 6 %}"
    "{% endif %}{{ a, ns.n, b, c, i }}",
    "macros": "{% macro f(n, by=2, more=by) %}{{ n }}{{ g }}{% if n %},{{ f(n - 1) }}{% endif %}"
    "{{ by * more }}{% endmacro %}{% set g = '!' %}{{ f(2, more=5) | length }} {{ f(1) }}",
    "blocks": "{% set a | upper %}x{{ 1 }}{% endset %}{% filter trim |"
    " replace('X', 'y') %} {{ a }} "
    "{% endfilter %}{% generation %}g{% endgeneration %}",
    "tests": "{% for v in [x, none, true, 1, 2.5, 's', [], tool] %}{{ [v is"
    " defined, v is undefined,"
    " v is none, v is boolean, v is true, v is false, v is integer, v is float, v is number,"
    " v is string, v is mapping, v is iterable, v is not sequence] | map('int')"
    " | join }} {% endfor %}"
    "{{ 3 is odd, 3 is even, 9 is divisibleby 3, 1 is in [1], 2 is gt(1), tool is sameas tool }}",
    "string methods": "{% set s = ' \u3000a,b,,c d\n' %}{{ [s.strip(), s.lstrip(), s.rstrip('\nd'),"
    " s.split(), s.split(','), s.split(',', 1), s.rsplit(',', 1),"
    " s.rsplit(none, 1), s.splitlines(),"
    " s.replace(',', '', 2), 'ab'.replace('', '-'), s.find('b'), s.rfind(','), s.find('z'),"
    " s.count(','), s.startswith(('x', ' ')), s.endswith('d'), '-'.join(['a', 'b']),"
    " 'ab'.removeprefix('a'), 'ab'.removesuffix('b'), '12'.isdigit(), 'a1'.isalpha(), ''.isspace(),"
    " '{}{{{n}}}{}'.format(1, 'x', n=2), \"it's a-b\".title()] }}",
    "string filters": "{{ ['éß x' | upper, 'ÉX' | lower, 'aB cD' | capitalize,"
    ' "it\'s a-b" | title,'
    " 'a\n\nb' | indent(2), 'a\n\nb' | indent('>', true, true), 5 | string, '%s' | format(1)] }}"
    "{{ '<a>' | e }}{{ '<' | safe + '\"' }}",
    "number filters": "{{ ['12' | int, ' 2.9' | int, 'x' | int(7), '1e2' | float, none | float,"
    " -3 | abs, 2.5 | round, 2.345 | round(1, 'ceil'), 2.9 | round(0, 'floor'), 3 | round,"
    " x | default('d'), '' | d('d', true), 0 | default(1), x | default] }}",
    "list filters": "{% set l = ['b', 'A', 'a', 'C'] %}{{ [l | sort, l |"
    " sort(true, true), l | first,"
    " l | last, l | unique | list, l | reverse | list, l | min, l | max, l | count, [1, 2] | sum,"
    " l | reject('eq', 'a') | join('+'), [0, 1] | select | list, tool | list, x | length] }}",
    "attributes": "{{ messages | selectattr('role', 'in', ['user']) | map(attribute='role') | list,"
    " messages | rejectattr('calls') | join(',', attribute='role'), messages |"
    " sort(attribute='role')"
    " | map(attribute='calls', default=0) | list, messages[2:] | sum(attribute='calls.1') }}",
    "dicts": "{{ tool.get('name'), tool.get('y'), tool.get('y', 1), tool.keys() | list,"
    " tool.values() | first, tool | dictsort | first, x | items | list, dict([(1, 2)], a=3),"
    " {'a': 2, 'b': 1} | dictsort(by='value') }}",
    "changes": "{% set l = [1] %}{% set d = {} %}{% set _ = l.append(2) %}{%"
    " set _ = d.update(a=l) %}"
    "{{ l.pop(0), d }}",
}
