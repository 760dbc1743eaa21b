<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="routewatch">
{%- for suite in suites %}
  <testsuite name="{{ suite.name }}" tests="{{ suite.cases.len() }}" failures="{{ suite.count("failure") }}" errors="0" skipped="{{ suite.count("skipped") }}">
  {%- for case in suite.cases %}
    <testcase classname="{{ suite.name }}" name="{{ case.name }}">
    {%- if let Some((element, kind)) = case.problem %}
      <{{ element }} type="{{ kind }}" message="{{ case.message }}">{{ case.details }}</{{ element }}>
    {% endif -%}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>
