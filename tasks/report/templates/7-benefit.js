// The appendix's calculator: the net benefit of reviewing those above a threshold.
function describeBenefit(value, cost) {
  if (!(value > 0 && cost >= 0)) return "Enter both amounts.";
  if (cost >= value) return "A review costs as much as a catch is worth, so none pays.";
  const reviewCounts = JSON.parse(getElement("review-counts").textContent);
  const threshold = Math.round((100 * cost) / value), scale = 100 / reviewCounts.rowCount;
  const [model, persistence] = [reviewCounts.model, reviewCounts.persistence].map((counts) => {
    const [reviewCount, truePositiveCount] = counts[threshold].map((count) => count * scale);
    return {reviewCount, truePositiveCount, benefit: truePositiveCount * value - reviewCount * cost};
  });
  return (
    `Review those with a chance of ${threshold}% or more. For every 100 organizations, that is ` +
    `${formatDecimal(model.reviewCount)} reviews and ${formatDecimal(model.truePositiveCount)} caught, worth ${formatDollars(model.benefit)} after costs. ` +
    `Persistence gives ${formatDollars(persistence.benefit)}, so the model is worth ${formatDollars(model.benefit - persistence.benefit)} over it.`
  );
}

if (document.forms.benefit) {
  const {value, cost} = document.forms.benefit.elements;
  const showBenefit = () => (getElement("benefit-result").textContent = describeBenefit(value.valueAsNumber, cost.valueAsNumber));
  document.forms.benefit.addEventListener("input", showBenefit);
  showBenefit();
}
