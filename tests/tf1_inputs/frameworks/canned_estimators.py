fc = tf.feature_column
age, job = fc.numeric_column("age"), fc.categorical_column_with_vocabulary_list("job", ["a", "b", "c"])
town, band = fc.categorical_column_with_hash_bucket("town", 7), fc.bucketized_column(age, [1., 2.])
numbers = [fc.categorical_column_with_identity(name, 4) for name in "ij"]
wide = [age, job, band, fc.crossed_column([band, "town"], 5)]
deep = [age, fc.indicator_column(job), fc.embedding_column(town, 2)] + fc.shared_embedding_columns(numbers, 2)
def input_fn():
    features = {"age": [.5, 1.5, 3., .1], "job": list("abzc"), "town": list("xyzx"), "i": [0, 1, 2, 2], "j": [3, 2, 1, 0]}
    return tf.data.Dataset.from_tensor_slices((features, [0, 1, 1, 0])).repeat(3).batch(args.width)
both = tf.estimator.DNNLinearCombinedClassifier("both", wide, dnn_feature_columns=deep, dnn_hidden_units=[3], dnn_dropout=.2)
lone = tf.estimator.DNNRegressor([2], deep[:2], "lone", optimizer=tf.train.AdamOptimizer(args.rate))
for estimator in both, lone.train(input_fn, steps=1):
    print(sorted(estimator.train(input_fn).evaluate(input_fn)), sorted(next(estimator.predict(input_fn))))
    print([name for name in estimator.get_variable_names() if "logits" in name or "shared" in name])
linear = tf.estimator.LinearClassifier(wide, "linear", 3).train(input_fn)
print("%(accuracy).5f %(average_loss).5f %(loss).5f" % linear.evaluate(input_fn))
