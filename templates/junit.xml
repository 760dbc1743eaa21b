<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="routewatch">
{%- for (model, cases) in suites %}
  <testsuite name="{{ model }}" tests="{{ cases.len() }}" failures="{{ self::count(cases, "failure") }}" errors="0" skipped="{{ self::count(cases, "skipped") }}">
  {%- for case in cases %}
    <testcase classname="{{ model }}" name="{{ case.name }}">
    {%- if let Some((element, kind)) = case.problem %}
      <{{ element }} type="{{ kind }}" message="{{ case.message }}">{{ case.details }}</{{ element }}>
    {% endif -%}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>
