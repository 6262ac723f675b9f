"""Classifies handwritten digits: softmax, beside one class against the rest."""

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from fastgd.sklearn import GDClassifier

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
for loss in ("logistic", "softmax"):
    model = GDClassifier(loss=loss, l2=0.03).fit(X, y)
    accuracy, cost = model.score(X_test, y_test), log_loss(y_test, model.predict_proba(X_test))
    print(f"{loss:9} accuracy {accuracy:.3f}, log loss {cost:.3f}")
assert accuracy > 0.95
