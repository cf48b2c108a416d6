// A run's page.

start(async () => {
  await loadRun();
  const verdict = verdictSection();
  const hasCauses = run.causes.length > 0;
  const hasModels = run.models.length > 0;
  const hasTests = run.count((state) => !state.idle) > 0;
  showFrame(
    {
      title: `${run.verdict.name}: ${run.facts.device_name} · torchcts`,
      home: run.home,
      places: {
        verdict: "Verdict",
        ...(hasCauses && { causes: "Causes" }),
        ...(hasModels && { models: "Models" }),
        ...(hasTests && { map: "Operators" }),
        ulps: "ULPs",
        execution: "Fallback",
        changes: "Changes",
        "not-run": "Not run",
        cases: "Cases",
      },
    },
    verdict, hasCauses && causesSection(), hasModels && modelsSection(),
    hasTests && mapSection(), ulpsSection(),
    h("div.pair", executionSection(), changesSection()), notRunSection(), casesSection());
  if (location.hash.length > 1 && !view.get("case")) goTo("cases");
  await casePanel();
});
