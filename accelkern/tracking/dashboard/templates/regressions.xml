<?xml version="1.0" encoding="utf-8"?>
{% import "parts.html" as parts with context %}
{% set site = links.site ~ folders[history.branch] if links.site else "../" %}
{% set feed = "urn:accelkern:" ~ slug(project) ~ ":" ~ slug(history.branch) %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ feed }}</id>
  <title>{{ project }} regressions</title>
  <author><name>accelkern</name></author>
  <updated>{{ published | date }}</updated>
  <link href="{{ site }}index.html"/>
  {% for group in (overview.sections.regressions + overview.sections.unconfirmed) | sort(attribute="head.position", reverse=true) %}
  <entry>
    <id>{{ feed }}:{{ group.base.hash }}:{{ group.head.hash }}:{{ "confirmed" if group.is_confirmed else "unconfirmed" }}</id>
    <title>{{ "Regression" if group.is_confirmed else "Unconfirmed slowdown" }} in {{ group.findings | length | counted("case") }} at {{ group.head.short }}: {{ parts.subject(group) }}</title>
    <updated>{{ group.head.time | date }}</updated>
    <link href="{{ site }}{{ group.url }}"/>
    <content type="text">{{ "Confirmed by a paired run" if group.is_confirmed else "No paired run has confirmed it" }} on {{ group.machines }}.
{% for finding in group.findings[:20] %}
{{ finding.trend.series.name }} {{ "is" if group.is_confirmed else "seems" }} {{ finding.standing.size | amount(finding.trend.series.benchmark) }}. {{ finding.cause.lines | first | default("") }}
{% endfor %}
    </content>
  </entry>
  {% endfor %}
</feed>
